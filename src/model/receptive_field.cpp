#include "model/receptive_field.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

bool holds_nothing(const Box& box) { return std::ranges::any_of(box, &Interval::empty); }

}  // namespace

FieldTracer::FieldTracer(const Feed& feed, int input)
    : graph_(feed.graph.get()),
      input_(feed.inputs[input].node),
      batch_(feed.batch),
      input_axes_(feed.inputs[input].layout.axes),
      depends_(graph_->size()),
      sites_(graph_->size()) {
  const Graph& graph = *graph_;
  depends_[input_] = true;
  for (ValueId id = input_ + 1; id < graph.size(); ++id) {
    depends_[id] = element_count(graph[id].shape) > 0 &&
                   std::ranges::any_of(graph[id].inputs, [&](ValueId x) { return depends_[x]; });
    if (depends_[id]) sites_[id] = graph.site(id);
  }
}

void FieldTracer::trace(ValueId value, Box box, const Visitor& visit) const {
  // Latest first, so that a node is reached only when all its readers have been.
  std::map<ValueId, Box, std::greater<>> pending;
  if (depends_[value]) pending.emplace(value, std::move(box));
  while (!pending.empty()) {
    auto next = pending.extract(pending.begin());
    if (!visit(next.key(), next.mapped()) || holds_nothing(next.mapped())) continue;
    const Node& node = (*graph_)[next.key()];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!depends_[node.inputs[i]]) continue;
      Box read = node.primitive->reads(sites_[next.key()], i, next.mapped());
      if (holds_nothing(read)) continue;
      Box& known = pending[node.inputs[i]];
      for (size_t axis = 0; axis < known.size(); ++axis)
        read[axis] = read[axis].joined(known[axis]);
      known = std::move(read);
    }
  }
}

Region FieldTracer::behind(const View& layer, const Shape& at, int64_t channel) const {
  const Shape shape = graph_->shape(layer);
  const Layout layout(*graph_, layer, batch_);
  const Axes& axes = layout.axes;
  const Shape& extents = layout.extents;
  const auto inside = [](int64_t position, int64_t extent) {
    return position >= 0 && position < extent;
  };
  if (!std::ranges::equal(at, extents, inside)) {
    fail<UsageError>("there is no position {} in maps of size {}", to_string(at),
                     to_string(extents));
  }
  Box start = whole_box(shape);
  for (size_t i = 0; i < axes.size(); ++i) start[layer.order[axes[i]]] = {at[i], at[i]};
  if (channel != -1 && !inside(channel, layout.channels)) {
    fail<UsageError>("there is no channel {} in a layer of shape {}", channel, to_string(shape));
  }
  if (channel != -1 && layout.channel_axis >= 0)
    start[layer.order[layout.channel_axis]] = {channel, channel};

  Box result((*graph_)[input_].shape.size());
  trace(layer.value, std::move(start), [&](ValueId id, Box& box) {
    const Shape& bounds = (*graph_)[id].shape;
    for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = box[axis].clipped(bounds[axis]);
    if (id == input_ && !holds_nothing(box)) result = box;
    return true;
  });
  Region region;
  for (const int axis : input_axes_) {
    region.first.push_back(result[axis].first);
    region.size.push_back(result[axis].size());
  }
  return region;
}

}  // namespace cnnscope
