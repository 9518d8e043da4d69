#include "features/scan/projector.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "features/explain/units.h"
#include "graph/kinds.h"
#include "model/layout.h"

namespace cnnscope {
namespace {

/// The smallest crop that holds any position's field, and differs from the picture by whole strides
/// so that every window lies as it did. It is the picture's size where that saves little.
Shape crop_size_for(const ReceptiveField& field, const Shape& picture) {
  Shape size = picture;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t stride = std::llround(field.stride[i]);
    if (field.upper_bound || stride < 1 || stride != field.stride[i] || field.padding[i] < 0) {
      return picture;
    }
    const int64_t least = round_up(field.padding[i], stride) - field.padding[i] + field.size[i];
    size[i] -= std::max<int64_t>(picture[i] - least - stride, 0) / stride * stride;
  }
  return 10 * element_count(size) <= 8 * element_count(picture) ? size : picture;
}

}  // namespace

UnitProjector::UnitProjector(const Graph& model, int input, const PictureAxes& axes,
                             const View& layer, const ReceptiveField& field, Rule rule)
    : field_(field) {
  const ValueId source = model.inputs[input].view.value;
  Shape shape = model[source].shape;
  picture_size_ = {shape[axes.height], shape[axes.width]};
  crop_size_ = crop_size_for(field, picture_size_);
  shape[axes.height] = crop_size_[0];
  shape[axes.width] = crop_size_[1];
  if (crop_size_ == picture_size_ || !copy_path(model, source, layer, shape)) {
    crop_size_ = picture_size_;
    graph_ = std::make_shared<Graph>(model);
    input_ = source;
    layer_ = layer;
  }
  const ValueId seed = graph_->add_input((*graph_)[layer_.value].shape);
  const std::optional<ValueId> result = add_gradient(*graph_, layer_.value, seed, input_, rule);
  if (!result) return;
  // One plan for both ways computes only what the way back reads: for a deconvnet, the switches.
  plan_.emplace(graph_, std::vector{input_, seed}, std::vector{*result});
  for (ValueId id = seed + 1; id <= *result; ++id) {
    const Node& node = (*graph_)[id];
    if (node.primitive) multiply_adds_ += node.primitive->multiply_adds(graph_->site(id));
  }
}

bool UnitProjector::copy_path(const Graph& model, ValueId input, const View& layer,
                              const Shape& shape) {
  graph_ = std::make_shared<Graph>();
  const std::vector<bool> needed = ancestors_of(model, layer.value);
  std::vector<ValueId> copies(model.size());
  copies[input] = input_ = graph_->add_input(shape);
  for (ValueId id = 0; id <= layer.value; ++id) {
    const Node& node = model[id];
    if (!needed[id] || id == input) continue;
    if (node.constant) {
      copies[id] = graph_->add_constant(node.constant);
      continue;
    }
    const std::vector<ValueId> operands = permuted(copies, node.inputs);
    const PrimitivePtr primitive = primitive_for_crop(model, node, (*graph_)[operands[0]].shape);
    if (!primitive) return false;
    try {
      copies[id] = graph_->add(primitive, operands);
    } catch (const Error&) {
      // Such as a constant with a value for each position.
      return false;
    }
  }
  layer_ = {copies[layer.value], layer.order, layer.channel_axis};
  Shape expected = MapLayout(model, layer).extents;
  if (expected.size() != 2) return false;
  for (size_t i = 0; i < 2; ++i) {
    expected[i] -= (picture_size_[i] - crop_size_[i]) / std::llround(field_.stride[i]);
  }
  return MapLayout(*graph_, layer_).extents == expected;
}

Region UnitProjector::crop_for(const Shape& at) const {
  Region crop{{0, 0}, crop_size_};
  for (size_t i = 0; i < 2 && crop_size_ != picture_size_; ++i) {
    const int64_t stride = std::llround(field_.stride[i]);
    crop.first[i] = std::clamp<int64_t>(at[i] * stride - round_up(field_.padding[i], stride), 0,
                                        picture_size_[i] - crop_size_[i]);
  }
  return crop;
}

Tensor UnitProjector::project(const Tensor& crop, int64_t channel, Shape at) const {
  if (!plan_) return Tensor::filled(crop.shape(), 0);
  const Shape first = crop_for(at).first;
  for (size_t i = 0; i < 2; ++i) {
    if (first[i] > 0) at[i] -= first[i] / std::llround(field_.stride[i]);
  }
  const Tensor seed = unit_seed(MapLayout(*graph_, layer_), std::array{Unit{channel, at}});
  return plan_->run(std::array{crop, seed})[0];
}

}  // namespace cnnscope
