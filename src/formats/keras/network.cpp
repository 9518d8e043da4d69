#include "formats/keras/network.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "core/input_limits.h"
#include "formats/keras/calls.h"

namespace cnnscope::keras {
namespace {

constexpr std::string_view kLayerCallParameters = "x|inputs|query|data value key";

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

InputSpec declared_input(const Json& serialized) {
  const Json& config = serialized["config"];
  const std::string& type = config[config.has("input_dtype") ? "input_dtype" : "dtype"].text;
  return {config["name"].text,
          declared_shape(config[config.has("batch_shape") ? "batch_shape" : "batch_input_shape"]),
          -1, type.starts_with("int") || type.starts_with("uint")};
}

class NetworkReader {
 public:
  NetworkReader(const Dialect& dialect, int depth) : dialect_(dialect), depth_(depth) {
    if (depth > limits::kModelNesting) {
      fail("models are nested past the limit of {}", limits::kModelNesting);
    }
  }

  Network read(const Json& model) && {
    network_.name = model["config"]["name"].text;
    if (std::ssize(layers_of(model).items) > limits::kLayers) {
      fail("the model is past the limit of {} layers", limits::kLayers);
    }
    if (is_functional(model)) {
      read_functional(model["config"]);
    } else {
      network_.outputs = read_chain(model);
    }
    put_in_order();
    return std::move(network_);
  }

 private:
  int add_layer(const Json& serialized) {
    LayerEntry entry;
    const Json& config = serialized["config"];
    entry.type = serialized["class_name"].text;
    if (entry.type.empty()) fail("the description is damaged: a layer has no class");
    entry.name = serialized.has("name") ? serialized["name"].text : config["name"].text;
    if (entry.name.empty()) entry.name = fmt::format("{}_{}", entry.type, network_.layers.size());
    const auto [known, is_new] = by_name_.emplace(entry.name, network_.layers.size());
    if (!is_new) return known->second;  // a Sequential model may hold one layer twice
    entry.trainable = !config["trainable"].is_false();
    entry.shared_id = serialized["shared_object_id"].number;
    entry.is_input = entry.type == "InputLayer";
    if (!entry.is_input) understand(serialized, entry);
    network_.layers.push_back(std::move(entry));
    calls_.emplace_back();
    return known->second;
  }

  void understand(const Json& serialized, LayerEntry& entry) const {
    const Json* inner = &serialized;
    int time_axes = 0;
    for (; (*inner)["class_name"].text == "TimeDistributed" && is_keras_own(*inner); ++time_axes) {
      inner = &(*inner)["config"]["layer"];
    }
    if (is_model(*inner)) {
      entry.time_axes = time_axes;
      entry.network = std::make_unique<Network>(NetworkReader(dialect_, depth_ + 1).read(*inner));
      return;
    }
    if (const std::string name = operation_name(serialized, dialect_); !name.empty()) {
      entry.operation = find_operation(name);
      if (!entry.operation) {
        entry.problem = fmt::format("is an operation that is not supported ({})", name);
      }
      return;
    }
    try {
      entry.recipe.forward = read_layer(serialized, dialect_, entry.recipe);
    } catch (const Unsupported& reason) {
      entry.problem = reason.what();
      entry.recipe.slots.clear();
    } catch (const Error& error) {
      fail("layer '{}': {}", entry.name, error.what());
    }
  }

  int add_step(int layer, WrittenCall call, std::vector<Source> sources) {
    Step step{layer, {}, std::move(sources)};
    const OperationRow* operation = network_.layers[layer].operation;
    try {
      step.arguments = bind_arguments(operation ? operation->parameters : kLayerCallParameters,
                                      std::move(call.positional), std::move(call.keywords));
    } catch (const Unsupported& reason) {
      step.problem = reason.what();
    }
    calls_[layer].push_back(static_cast<int>(network_.steps.size()));
    network_.steps.push_back(std::move(step));
    return calls_[layer].back();
  }

  Source add_input(InputSpec spec) {
    network_.layers.push_back({.name = spec.name, .type = "InputLayer", .is_input = true});
    calls_.emplace_back();
    const int step = add_step(static_cast<int>(network_.layers.size()) - 1, {}, {});
    network_.inputs.push_back({step, std::move(spec)});
    return {step, 0};
  }

  /// Where a Sequential model starts: at its input, or in Keras 1 at the models that it merges.
  std::vector<Source> read_chain_start(const Json& model) {
    const Json& first = layers_of(model).at(0);
    std::vector<Source> sources;
    if (first["class_name"].text == "Merge") {
      for (const Json& branch : first["config"]["layers"].items) {
        if (branch["class_name"].text != "Sequential") {
          fail("a Merge layer joins a {}, and only Sequential models are supported there",
               branch["class_name"].brief());
        }
        for (const Source& end : read_chain(branch)) sources.push_back(end);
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
    return {add_input(std::move(spec))};
  }

  std::vector<Source> read_chain(const Json& model) {
    std::vector<Source> sources = read_chain_start(model);
    int shaping_step = -1;  // the last step that may have changed the shape
    for (const Json& serialized : layers_of(model).items) {
      const std::string& type = serialized["class_name"].text;
      if (type == "InputLayer") continue;
      const int layer = add_layer(serialized);
      WrittenCall call{{Json::array({})}};
      for (size_t i = 0; i < sources.size(); ++i)
        call.positional[0].items.push_back(Json::tensor(i));
      const int step = add_step(layer, std::move(call), std::move(sources));

      const Shape built_for = declared_shape(serialized["build_config"]["input_shape"]);
      network_.steps[step].recorded.input = built_for;
      if (shaping_step >= 0 && !built_for.empty()) {
        network_.steps[shaping_step].recorded.output = built_for;
      }
      if (!is_one_of(type, "Activation ReLU LeakyReLU ELU Dropout")) shaping_step = step;

      const Network* nested = network_.layers[layer].network.get();
      sources.clear();
      for (size_t i = 0; i < (nested ? nested->outputs.size() : 1); ++i) {
        sources.push_back({step, static_cast<int>(i)});
      }
    }
    return sources;
  }

  void read_functional(const Json& config) {
    std::vector<std::vector<Reference>> wanted;  // by step
    std::vector<InputSpec> specs;                // by layer
    for (const Json& serialized : config["layers"].items) {
      const int layer = add_layer(serialized);
      if (layer < std::ssize(specs)) fail("two layers are named '{}'", network_.layers[layer].name);
      const LayerEntry& entry = network_.layers[layer];
      specs.push_back(entry.is_input ? declared_input(serialized) : InputSpec{});
      specs.back().name = entry.name;
      if (entry.is_input) {
        add_step(layer, {}, {});
        wanted.emplace_back();
        continue;
      }
      for (const Json& node : serialized["inbound_nodes"].items) {
        WrittenCall call = read_call(node);
        if (entry.operation) add_operation_settings(serialized, call);
        wanted.push_back(std::move(call.references));
        add_step(layer, std::move(call), {});
      }
    }
    std::vector<Reference> outputs = read_references(config["output_layers"]);
    connect(wanted, outputs);
    for (const Reference& input : read_references(config["input_layers"])) {
      const int layer = layer_named(input.layer);
      if (!network_.layers[layer].is_input)
        fail("the input '{}' is not an InputLayer", input.layer);
      network_.inputs.push_back({calls_[layer][0], specs[layer]});
    }
    if (network_.inputs.empty()) fail("the description is damaged: a model has no inputs");
  }

  /// Some versions count a nested model's calls from 1, and Keras 3 does so only among the outputs.
  /// Every call's result is used, so the lowest number in use is the first call's.
  void connect(const std::vector<std::vector<Reference>>& wanted, std::vector<Reference>& outputs) {
    std::vector<int64_t> first_number;
    for (const LayerEntry& entry : network_.layers) {
      const bool may_be_model = entry.network || !entry.problem.empty();
      first_number.push_back(may_be_model ? 1 : 0);
    }
    const auto note = [&](const Reference& tensor) {
      if (tensor.call == 0) first_number[layer_named(tensor.layer)] = 0;
    };
    for (Reference& output : outputs) {
      const LayerEntry& entry = network_.layers[layer_named(output.layer)];
      const bool functional =
          entry.network && entry.time_axes == 0 && !is_one_of(entry.type, "Sequential Pipeline");
      if (dialect_.major >= 3 && functional && output.call > 0) --output.call;
      note(output);
    }
    for (const auto& tensors : wanted) std::for_each(tensors.begin(), tensors.end(), note);

    const auto source_of = [&](const Reference& tensor) {
      const int layer = layer_named(tensor.layer);
      const std::vector<int>& calls = calls_[layer];
      const int64_t call = calls.size() == 1 ? 0 : tensor.call - first_number[layer];
      if (call >= std::ssize(calls) || tensor.output > limits::kLayers) {
        fail("the description is damaged: layer '{}' has no call {}", tensor.layer, tensor.call);
      }
      return Source{calls[call], static_cast<int>(tensor.output)};
    };
    for (size_t step = 0; step < wanted.size(); ++step) {
      if (!wanted[step].empty()) network_.steps[step].recorded.input = wanted[step][0].shape;
      for (const Reference& tensor : wanted[step]) {
        const Source source = source_of(tensor);
        network_.steps[step].sources.push_back(source);
        network_.steps[source.step].recorded.output = tensor.shape;
      }
    }
    for (const Reference& output : outputs) network_.outputs.push_back(source_of(output));
  }

  int layer_named(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) fail("the description is damaged: there is no layer '{}'", name);
    return found->second;
  }

  void put_in_order() {
    const std::vector<Step>& steps = network_.steps;
    std::vector<size_t> waiting_for(steps.size());
    std::vector<std::vector<int>> users(steps.size());
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int step = 0; step < std::ssize(steps); ++step) {
      waiting_for[step] = steps[step].sources.size();
      for (const Source& source : steps[step].sources) users[source.step].push_back(step);
      if (waiting_for[step] == 0) ready.push(step);
    }
    while (!ready.empty()) {
      network_.order.push_back(ready.top());
      ready.pop();
      for (const int user : users[network_.order.back()]) {
        if (--waiting_for[user] == 0) ready.push(user);
      }
    }
    if (network_.order.size() < steps.size()) {
      fail("the description is damaged: its layers form a loop");
    }
  }

  const Dialect& dialect_;
  int depth_;
  Network network_;
  std::unordered_map<std::string, int> by_name_;
  /// Each layer's steps.
  std::vector<std::vector<int>> calls_;
};

}  // namespace

Network read_network(const Json& model, const Dialect& dialect) {
  if (!is_model(model)) {
    fail(
        "the model is a subclass ({}), whose layers are joined by Python code that is not in the "
        "file. Rebuild it with keras.Model(inputs, outputs), or export it to ONNX",
        model["class_name"].brief());
  }
  return NetworkReader(dialect, 0).read(model);
}

}  // namespace cnnscope::keras
