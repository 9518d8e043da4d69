#include "formats/keras/network_builder.h"

#include "graph/dependency_order.h"

namespace cnnscope::keras {
namespace {

constexpr std::string_view kLayerCallParameters = "x|inputs|query|data value key";

}  // namespace

int NetworkBuilder::add_layer(const Json& serialized) {
  LayerEntry entry;
  const Json& config = serialized["config"];
  entry.type = serialized["class_name"].text;
  if (entry.type.empty()) fail("the description is damaged: a layer has no class");
  entry.name = serialized.has("name") ? serialized["name"].text : config["name"].text;
  if (entry.name.empty()) entry.name = fmt::format("{}_{}", entry.type, network.layers.size());
  const auto [known, is_new] = by_name_.emplace(entry.name, network.layers.size());
  if (!is_new) return known->second;  // a Sequential model may hold one layer twice
  entry.trainable = !config["trainable"].is_false();
  entry.shared_id = serialized["shared_object_id"].number;
  entry.is_input = entry.type == "InputLayer";
  if (!entry.is_input) understand(serialized, entry);
  network.layers.push_back(std::move(entry));
  calls.emplace_back();
  return known->second;
}

void NetworkBuilder::understand(const Json& serialized, LayerEntry& entry) const {
  const Json* inner = &serialized;
  int time_axes = 0;
  for (; (*inner)["class_name"].text == "TimeDistributed" && is_keras_own(*inner); ++time_axes) {
    inner = &(*inner)["config"]["layer"];
  }
  if (is_model(*inner)) {
    entry.time_axes = time_axes;
    entry.traced_class = serialized["config"]["traced_class"].text;
    entry.network = std::make_unique<Network>(read_model(*inner, dialect, depth_ + 1));
    return;
  }
  if (const std::string name = operation_name(serialized, dialect); !name.empty()) {
    entry.operation = find_operation(name);
    if (!entry.operation) {
      entry.problem = fmt::format("is an operation that is not supported ({})", name);
    }
    return;
  }
  try {
    entry.recipe.forward = read_layer(serialized, dialect, entry.recipe);
  } catch (const Unsupported& reason) {
    entry.problem = reason.what();
    // An .h5 file names no modules, so there any unknown class may be the user's.
    entry.is_custom = is_one_of(entry.type, "Lambda Activation") || !is_keras_own(serialized) ||
                      (!serialized.has("module") && !find_layer(usual_class_name(entry.type)));
    entry.recipe.slots.clear();
  } catch (const LimitError& error) {
    entry.problem = fmt::format("cannot be built: {}", error.what());
    entry.recipe.slots.clear();
  } catch (const Error& error) {
    fail("layer '{}': {}", entry.name, error.what());
  }
}

int NetworkBuilder::add_step(int layer, WrittenCall call, std::vector<Source> sources) {
  Step step{layer, {}, std::move(sources)};
  const OperationRow* operation = network.layers[layer].operation;
  try {
    step.arguments = bind_arguments(operation ? operation->parameters : kLayerCallParameters,
                                    std::move(call.positional), std::move(call.keywords));
  } catch (const Unsupported& reason) {
    step.problem = reason.what();
  }
  calls[layer].push_back(static_cast<int>(network.steps.size()));
  network.steps.push_back(std::move(step));
  return calls[layer].back();
}

Source NetworkBuilder::add_input(InputSpec spec, IntegerType type) {
  network.layers.push_back({.name = spec.name, .type = "InputLayer", .is_input = true});
  calls.emplace_back();
  const int step = add_step(static_cast<int>(network.layers.size()) - 1, {}, {});
  network.inputs.push_back({step, std::move(spec), type});
  return {step, 0};
}

int NetworkBuilder::layer_named(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) fail("the description is damaged: there is no layer '{}'", name);
  return found->second;
}

void NetworkBuilder::put_in_order() {
  std::vector<std::vector<int>> sources;
  for (const Step& step : network.steps) {
    sources.emplace_back();
    for (const Source& source : step.sources) sources.back().push_back(source.step);
  }
  network.order = dependency_order(sources);
  if (network.order.size() < sources.size()) {
    fail("the description is damaged: its layers form a loop");
  }
}

}  // namespace cnnscope::keras
