#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/keras/network.h"

namespace cnnscope::keras {
namespace {

/// The first layer that an input's values reach for which `matches` holds, in any nested model.
const LayerEntry* first_reached(const Network& network, int input,
                                bool (*matches)(const LayerEntry&)) {
  std::vector<bool> reached(network.steps.size());
  std::vector<bool> searched(network.layers.size());
  reached[network.inputs[input].step] = true;
  for (const int index : network.order) {
    const Step& step = network.steps[index];
    const auto via = std::find_if(step.sources.begin(), step.sources.end(),
                                  [&](const Source& source) { return reached[source.step]; });
    if (via == step.sources.end()) continue;
    reached[index] = true;
    const LayerEntry& entry = network.layers[step.layer];
    if (searched[step.layer]) continue;
    searched[step.layer] = true;
    if (matches(entry)) return &entry;
    const auto place = via - step.sources.begin();
    if (entry.network && place < std::ssize(entry.network->inputs)) {
      const LayerEntry* inner = first_reached(*entry.network, static_cast<int>(place), matches);
      if (inner) return inner;
    }
  }
  return nullptr;
}

LayoutHint layout_of(const Network& network, int input) {
  const LayerEntry* telling = first_reached(network, input, [](const LayerEntry& entry) {
    return entry.recipe.hint != LayoutHint::none || entry.time_axes > 0 ||
           entry.operation == find_operation("Transpose") ||
           entry.operation == find_operation("Reshape");
  });
  return telling ? telling->recipe.hint : LayoutHint::none;
}

/// The shape that a nested model declares for an input that is passed straight to it.
Shape shape_of_nested(const Network& network, int input) {
  for (const Step& step : network.steps) {
    const LayerEntry& entry = network.layers[step.layer];
    if (!entry.network || entry.time_axes > 0) continue;
    for (size_t i = 0; i < std::min(step.sources.size(), entry.network->inputs.size()); ++i) {
      if (step.sources[i].step != network.inputs[input].step) continue;
      const Shape& shape = entry.network->inputs[i].spec.shape;
      return shape.empty() ? shape_of_nested(*entry.network, static_cast<int>(i)) : shape;
    }
  }
  return {};
}

/// A Sequential model that was given no input shape still has a first kernel.
Shape shape_from_kernel(const Network& network, int input, bool channels_first) {
  const LayerEntry* first = first_reached(network, input, [](const LayerEntry& entry) {
    return !entry.weights.empty() && entry.weights[0].role == WeightRole::kernel;
  });
  if (!first || first->weights[0].values->shape().size() < 2) {
    fail(
        "the file does not give the input's shape. Start the model with keras.Input, and save it "
        "again");
  }
  const Shape& kernel = first->weights[0].values->shape();
  Shape shape(kernel.size(), -1);
  const bool transposed = first->type.ends_with("Transpose");
  shape[channels_first ? 1 : shape.size() - 1] = kernel[kernel.size() - (transposed ? 1 : 2)];
  return shape;
}

}  // namespace

std::vector<InputSpec> input_specs(const Network& network) {
  if (std::ssize(network.inputs) > limits::kModelInputs) {
    fail("the model is past the limit of {} inputs", limits::kModelInputs);
  }
  std::vector<InputSpec> specs;
  for (int input = 0; input < std::ssize(network.inputs); ++input) {
    InputSpec spec = network.inputs[input].spec;
    Shape& shape = spec.shape;
    const LayoutHint layout = layout_of(network, input);
    const Shape nested = shape_of_nested(network, input);
    if (shape.empty()) shape = nested;
    if (shape.empty())
      shape = shape_from_kernel(network, input, layout == LayoutHint::channels_first);
    for (size_t axis = 1; shape.size() == nested.size() && axis < shape.size(); ++axis) {
      if (shape[axis] < 0) shape[axis] = nested[axis];
    }
    // Where no layer says, a picture's few channels show which end they are at.
    const auto is_few = [](int64_t extent) { return extent >= 1 && extent <= 4; };
    const bool first = layout == LayoutHint::channels_first ||
                       (layout != LayoutHint::channels_last && shape.size() == 4 &&
                        is_few(shape[1]) && !is_few(shape[3]));
    spec.channel_axis = first && shape.size() > 1 ? 1 : rank_of(shape) - 1;
    specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace cnnscope::keras
