#include "model/flat_input.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/layer_sources.h"
#include "model/input_size.h"

namespace cnnscope {
namespace {

/// A flat input as the reshaping that follows leaves it. Nothing if that is no picture.
std::optional<InputSpec> unflattened(const Network& network, int input) {
  InputSpec spec = network.info().inputs[input];
  if (spec.shape.size() != 2 || spec.shape[1] < 1) return {};
  const GraphPtr graph = nominal_graph(network);
  const ValueId flat = graph->inputs[input].view.value;
  std::optional<Shape> shape;
  for (ValueId id = flat + 1; id < graph->size(); ++id) {
    const Node& node = (*graph)[id];
    if (std::ranges::count(node.inputs, flat) == 0) continue;
    if (!is_reshape(node) || node.shape != shape.value_or(node.shape)) return {};
    shape = node.shape;
  }
  if (!shape || shape->size() < 3 || shape->front() != (*graph)[flat].shape[0] ||
      layer_naming(*graph, flat)) {
    return {};
  }
  shape->front() = spec.shape[0];
  spec.shape = *shape;
  spec.channel_axis = shape->size() == 4 && shape->back() > 4 ? 1 : rank_of(*shape) - 1;
  return picture_axes(spec) ? std::optional(spec) : std::nullopt;
}

/// The same graphs, in which the input already has the shape that it is then given.
class UnflattenedSource final : public ModelSource {
 public:
  UnflattenedSource(const Network& flat, int input, InputSpec spec)
      : flat_(flat), input_(input), info_(flat.info()) {
    info_.inputs[input] = std::move(spec);
  }

  const ModelInfo& info() const override { return info_; }
  Graph lower(std::span<const Shape> input_shapes, const StandIns& /*stand_ins*/) const override {
    const Shape& shape = input_shapes[input_];
    std::vector<Shape> shapes(input_shapes.begin(), input_shapes.end());
    shapes[input_] = {shape[0], flat_.info().inputs[input_].shape[1]};
    Graph graph = *flat_.graph(shapes);
    View& view = graph.inputs[input_].view;
    graph.reshape_input(view.value, shape);
    view = {view.value, identity_order(rank_of(shape)), info_.inputs[input_].channel_axis};
    return graph;
  }

 private:
  const Network& flat_;
  int input_;
  ModelInfo info_;
};

}  // namespace

Model with_picture_input(const Model& model, int input) {
  const ModelState& flat = ModelState::of(model);
  const auto state = flat.unflattened.get(input, [&]() -> std::shared_ptr<const ModelState> {
    const auto spec = within(flat.path.string(), [&] { return unflattened(flat.network, input); });
    if (!spec) return nullptr;
    return std::make_shared<const ModelState>(
        flat.path, std::make_shared<UnflattenedSource>(flat.network, input, *spec), StandIns(),
        flat.origin);
  });
  if (!state) return model;
  // The flat model holds the other, which can therefore not hold it in turn.
  return ModelState::model_of(
      {std::make_shared<std::pair<Model, decltype(state)>>(model, state), state.get()});
}

}  // namespace cnnscope
