#include "formats/onnx/layer_list.h"

#include "core/input_limits.h"

namespace cnnscope::onnx {

std::string LayerList::claim(std::string name, int position) {
  if (positions_.size() >= limits::kLayers) {
    fail("the model is past the limit of {} layers", limits::kLayers);
  }
  // Names are distinct within one graph, but a branch or a function may repeat one.
  while (!positions_.emplace(name, position).second) name += fmt::format("#{}", positions_.size());
  return name;
}

int LayerList::channel_axis(const Expr& value) const {
  if (value.view.channel_axis >= 0) return value.view.channel_axis;
  // Three axes are mostly (batch, tokens or boxes, features), whatever the convention.
  return channels_last_ || value.rank() <= 3 ? value.rank() - 1 : 1;
}

void LayerList::add(std::string name, std::string_view type, const Expr& value, ValueId first_node,
                    std::vector<Weight> weights) {
  View view = value.view;
  view.channel_axis = channel_axis(value);
  name = claim(std::move(name), static_cast<int>(graph_.layers.size()));
  graph_.layers.push_back({std::move(name), std::string(type), std::move(view), first_node,
                           graph_.size(), std::move(weights)});
}

std::string LayerList::skip(SkippedLayer layer) {
  layer.name = claim(layer.name, -1);
  if (layer.blocked_by.empty()) layer.blocked_by = layer.name;
  return graph_.skipped.emplace_back(std::move(layer)).name;
}

void LayerList::mark_output(const std::string& name) {
  const int position = positions_.at(name);
  if (position >= 0) graph_.outputs.push_back({name, graph_.layers[position].view});
}

}  // namespace cnnscope::onnx
