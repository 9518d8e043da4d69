// Finds how the layers of a Sequential or a Functional model are joined.
#include "formats/keras/network.h"

#include <algorithm>
#include <unordered_map>

#include "core/input_limits.h"
#include "formats/keras/calls.h"
#include "graph/dependency_order.h"

namespace cnnscope::keras {
namespace {

/// Before Keras 2.2.3 a Sequential model's config is the list itself.
const Json& layers_of(const Json& model) {
  const Json& config = model["config"];
  return config.is_array() ? config : config["layers"];
}

/// A subclass that was built from inputs and outputs is saved as one too.
bool is_functional(const Json& model) {
  return model["config"].has("input_layers") && model["config"].has("output_layers");
}

bool is_model(const Json& serialized) {
  return layers_of(serialized).is_array() &&
         (is_functional(serialized) ||
          (is_one_of(serialized["class_name"].text, "Sequential Pipeline") &&
           is_keras_own(serialized)));
}

constexpr std::string_view kLayerCallParameters = "x|inputs|query|data|sequences value key";

Network read_model(const Json& model, const Dialect& dialect, int depth);

/// Collects one model's layers and calls, while the functions below find how they are joined.
class NetworkBuilder {
 public:
  /// `depth` is the number of models around this one.
  NetworkBuilder(const Dialect& dialect, int depth) : dialect(dialect), depth_(depth) {}

  /// Returns its place among the layers. A name that is already there is the same layer.
  int add_layer(const Json& serialized) {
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

  /// Returns its place among the steps.
  int add_step(int layer, WrittenCall call, std::vector<Source> sources) {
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

  /// For a Sequential model, whose input has no entry of its own.
  Source add_input(InputSpec spec, IntegerType type) {
    network.layers.push_back({.name = spec.name, .type = "InputLayer", .is_input = true});
    calls.emplace_back();
    const int step = add_step(static_cast<int>(network.layers.size()) - 1, {}, {});
    network.inputs.push_back({step, std::move(spec), type});
    return {step, 0};
  }

  int layer_named(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) fail("the description is damaged: there is no layer '{}'", name);
    return found->second;
  }

  /// Fills Network::order. Throws if the steps form a loop.
  void put_in_order() {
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

  const Dialect& dialect;
  Network network;
  /// Each layer's steps.
  std::vector<std::vector<int>> calls;

 private:
  void understand(const Json& serialized, LayerEntry& entry) const {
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

  int depth_;
  std::unordered_map<std::string, int> by_name_;
};

IntegerType declared_type(const Json& serialized) {
  const Json& config = serialized["config"];
  return IntegerType::named(config[config.has("input_dtype") ? "input_dtype" : "dtype"].text);
}

InputSpec declared_input(const Json& serialized) {
  const Json& config = serialized["config"];
  return {config["name"].text,
          declared_shape(config[config.has("batch_shape") ? "batch_shape" : "batch_input_shape"]),
          -1, declared_type(serialized).bits > 0};
}

std::vector<Source> read_chain(NetworkBuilder& builder, const Json& model);

/// Where a Sequential model starts: at its input, or in Keras 1 at the models that it merges.
std::vector<Source> read_chain_start(NetworkBuilder& builder, const Json& model) {
  const Json& first = layers_of(model).at(0);
  std::vector<Source> sources;
  if (first["class_name"].text == "Merge") {
    for (const Json& branch : first["config"]["layers"].items) {
      if (branch["class_name"].text != "Sequential") {
        fail("a Merge layer joins a {}, and only Sequential models are supported there",
             branch["class_name"].brief());
      }
      for (const Source& end : read_chain(builder, branch)) sources.push_back(end);
    }
    if (!sources.empty()) return sources;
  }
  InputSpec spec = declared_input(first);
  if (first["class_name"].text != "InputLayer") {
    spec.name = spec.name.empty() ? "input" : spec.name + "_input";
  }
  for (const Json* shape :
       {&model["config"]["build_input_shape"], &model["build_config"]["input_shape"]}) {
    if (spec.shape.empty()) spec.shape = declared_shape(*shape);
  }
  return {builder.add_input(std::move(spec), declared_type(first))};
}

std::vector<Source> read_chain(NetworkBuilder& builder, const Json& model) {
  std::vector<Source> sources = read_chain_start(builder, model);
  int shaping_step = -1;  // the last step that may have changed the shape
  for (const Json& serialized : layers_of(model).items) {
    const std::string& type = serialized["class_name"].text;
    if (type == "InputLayer") continue;
    const int layer = builder.add_layer(serialized);
    WrittenCall call{{Json::array({})}};
    for (size_t i = 0; i < sources.size(); ++i) call.positional[0].items.push_back(Json::tensor(i));
    const int step = builder.add_step(layer, std::move(call), std::move(sources));

    const Shape built_for = declared_shape(serialized["build_config"]["input_shape"]);
    builder.network.steps[step].recorded.input = built_for;
    if (shaping_step >= 0 && !built_for.empty()) {
      builder.network.steps[shaping_step].recorded.output = built_for;
    }
    if (!is_one_of(type, "Activation ReLU LeakyReLU ELU Dropout")) shaping_step = step;

    const Network* nested = builder.network.layers[layer].network.get();
    sources.clear();
    for (size_t i = 0; i < (nested ? nested->outputs.size() : 1); ++i) {
      sources.push_back({step, static_cast<int>(i)});
    }
  }
  return sources;
}

/// Some versions count a nested model's calls from 1, and Keras 3 does so only among the outputs.
/// Every call's result is used, so the lowest number in use is the first call's.
void connect(NetworkBuilder& builder, const std::vector<std::vector<Reference>>& wanted,
             std::vector<Reference>& outputs) {
  std::vector<int64_t> first_number;
  for (const LayerEntry& entry : builder.network.layers) {
    const bool may_be_model = entry.network || !entry.problem.empty();
    first_number.push_back(may_be_model ? 1 : 0);
  }
  const auto note = [&](const Reference& tensor) {
    if (tensor.call == 0) first_number[builder.layer_named(tensor.layer)] = 0;
  };
  for (Reference& output : outputs) {
    const LayerEntry& entry = builder.network.layers[builder.layer_named(output.layer)];
    const bool functional =
        entry.network && entry.time_axes == 0 && !is_one_of(entry.type, "Sequential Pipeline");
    if (builder.dialect.major >= 3 && functional && output.call > 0) --output.call;
    note(output);
  }
  for (const auto& tensors : wanted) std::for_each(tensors.begin(), tensors.end(), note);

  const auto source_of = [&](const Reference& tensor) {
    const int layer = builder.layer_named(tensor.layer);
    const std::vector<int>& calls = builder.calls[layer];
    const int64_t call = calls.size() == 1 ? 0 : tensor.call - first_number[layer];
    if (call >= std::ssize(calls) || tensor.output > limits::kLayers) {
      fail("the description is damaged: layer '{}' has no call {}", tensor.layer, tensor.call);
    }
    return Source{calls[call], static_cast<int>(tensor.output)};
  };
  for (size_t step = 0; step < wanted.size(); ++step) {
    if (!wanted[step].empty()) builder.network.steps[step].recorded.input = wanted[step][0].shape;
    for (const Reference& tensor : wanted[step]) {
      const Source source = source_of(tensor);
      builder.network.steps[step].sources.push_back(source);
      builder.network.steps[source.step].recorded.output = tensor.shape;
    }
  }
  for (const Reference& output : outputs) builder.network.outputs.push_back(source_of(output));
}

void read_functional(NetworkBuilder& builder, const Json& config) {
  std::vector<std::vector<Reference>> wanted;  // by step
  std::vector<InputSpec> specs;                // by layer
  for (const Json& serialized : config["layers"].items) {
    const int layer = builder.add_layer(serialized);
    if (layer < std::ssize(specs))
      fail("two layers are named '{}'", builder.network.layers[layer].name);
    const LayerEntry& entry = builder.network.layers[layer];
    specs.push_back(entry.is_input ? declared_input(serialized) : InputSpec{});
    specs.back().name = entry.name;
    if (entry.is_input) {
      builder.add_step(layer, {}, {});
      wanted.emplace_back();
      continue;
    }
    for (const Json& node : serialized["inbound_nodes"].items) {
      WrittenCall call = read_call(node);
      if (entry.operation) add_operation_settings(serialized, call);
      wanted.push_back(std::move(call.references));
      builder.add_step(layer, std::move(call), {});
    }
  }
  std::vector<Reference> outputs = read_references(config["output_layers"]);
  connect(builder, wanted, outputs);
  for (const Reference& input : read_references(config["input_layers"])) {
    const int layer = builder.layer_named(input.layer);
    if (!builder.network.layers[layer].is_input)
      fail("the input '{}' is not an InputLayer", input.layer);
    builder.network.inputs.push_back(
        {builder.calls[layer][0], specs[layer], declared_type(config["layers"].at(layer))});
  }
  if (builder.network.inputs.empty()) fail("the description is damaged: a model has no inputs");
}

Network read_model(const Json& model, const Dialect& dialect, int depth) {
  if (depth > limits::kModelNesting) {
    fail("models are nested past the limit of {}", limits::kModelNesting);
  }
  if (std::ssize(layers_of(model).items) > limits::kLayers) {
    fail("the model is past the limit of {} layers", limits::kLayers);
  }
  NetworkBuilder builder(dialect, depth);
  if (is_functional(model)) {
    read_functional(builder, model["config"]);
  } else {
    builder.network.outputs = read_chain(builder, model);
  }
  builder.put_in_order();
  return std::move(builder.network);
}

}  // namespace

Network read_network(const Json& model, const Dialect& dialect) {
  if (!is_model(model)) {
    fail(
        "the model is a subclass ({}), whose layers are joined by Python code that is not in the "
        "file. Rebuild it with keras.Model(inputs, outputs), or export it to ONNX",
        model["class_name"].brief());
  }
  return read_model(model, dialect, 0);
}

}  // namespace cnnscope::keras
