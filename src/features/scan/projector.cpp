#include "features/scan/projector.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/shape.h"
#include "graph/kinds.h"
#include "model/explain_context.h"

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

UnitProjector::UnitProjector(const Feed& feed, const View& layer, const ReceptiveField& field,
                             Rule rule)
    : feed_(feed.main_input()),
      field_(field),
      picture_size_(feed_.layout.extents),
      crop_size_(crop_size_for(field, picture_size_)),
      layout_(feed.layout(layer)) {
  const Graph& model = *feed.graph;
  const ValueId source = feed_.node;
  Shape shape = model[source].shape;
  for (size_t i = 0; i < 2; ++i) shape[feed_.layout.axes[i]] = crop_size_[i];

  if (crop_size_ == picture_size_ || layout_.is_refolded() ||
      !copy_path(model, source, layer, shape)) {
    crop_size_ = picture_size_;
    graph_ = std::make_shared<Graph>(model);
    input_ = source;
    layer_ = layer;
  }
  if (crop_size_ != picture_size_) layout_ = {*graph_, layer_, feed.batch};
  feed_ = feed_.reshaped(feed.batch, crop_size_);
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
  Shape expected = Layout(model, layer, feed_.layout.batch).extents;
  if (expected.size() != 2) return false;
  for (size_t i = 0; i < 2; ++i) {
    expected[i] -= (picture_size_[i] - crop_size_[i]) / std::llround(field_.stride[i]);
  }
  return Layout(*graph_, layer_, feed_.layout.batch).extents == expected;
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

Tensor UnitProjector::project(Tensor crop, int64_t channel, Shape at) const {
  if (!plan_) return Tensor::filled(crop.shape(), 0);
  const Shape first = crop_for(at).first;
  for (size_t i = 0; i < 2; ++i) {
    if (first[i] > 0) at[i] -= first[i] / std::llround(field_.stride[i]);
  }
  const Tensor seed = unit_seed(layout_, std::array{Unit{channel, at}});
  return batch_item(feed_.by_pixels(plan_->run(std::array{feed_.fed(std::move(crop)), seed})[0]));
}

}  // namespace cnnscope
