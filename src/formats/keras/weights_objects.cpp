// Finds each layer's object in a SavedModel by its name, and the variables below that.
#include <map>
#include <set>

#include "core/input_limits.h"
#include "formats/keras/weights.h"

namespace cnnscope::keras {
namespace {

class ObjectWeights {
 public:
  explicit ObjectWeights(saved_model::Objects& objects) : objects_(objects) {}

  void assign(Network& network, size_t model) {
    std::map<std::string, size_t> layers;
    for (const auto& [attribute, object] : objects_[model].children) {
      if (attribute.starts_with("layer-")) layers.emplace(name_of(object), object);
    }
    for (LayerEntry& entry : network.layers) {
      if (entry.is_input || entry.operation) continue;
      std::optional<size_t> object;
      if (layers.contains(entry.name)) object = layers[entry.name];
      for (int level = 0; level < entry.time_axes && object; ++level) {
        object = objects_.child(*object, "layer");
      }
      if (!object) fail("holds no object for layer '{}'. Save the model again", entry.name);
      entry.network ? assign(*entry.network, *object) : give_weights(entry, variables_of(*object));
    }
  }

 private:
  void count_visit() {
    if (++visits_ > limits::kConfigValues) {
      fail("its layers hold more than the limit of {} objects", limits::kConfigValues);
    }
  }

  const std::string& name_of(size_t layer) {
    count_visit();
    const std::string_view metadata = objects_[layer].metadata;
    const auto [name, is_new] = names_.try_emplace(layer);
    if (is_new && !metadata.empty()) name->second = parse_json(metadata)["name"].text;
    return name->second;
  }

  /// In Keras's order. It lists them, except under save_traces=False, where they come in the order
  /// in which the layer made them.
  std::vector<StoredWeight> variables_of(size_t layer) {
    std::vector<StoredWeight> variables;
    std::set<size_t> seen;
    for (std::vector pending{objects_.child(layer, "variables").value_or(layer)};
         !pending.empty();) {
      const size_t number = pending.back();
      pending.pop_back();
      if (!seen.insert(number).second) continue;
      const saved_model::Object& object = objects_[number];
      // A random layer's generator is no weight.
      if (object.variable_name.ends_with("StateVar")) continue;
      if (ConstantPtr values = objects_.values(number)) {
        variables.push_back({std::string(object.variable_name), std::move(values)});
      }
      for (auto child = object.children.rbegin(); child != object.children.rend(); ++child) {
        count_visit();
        if (child->first != "states") pending.push_back(child->second);
      }
    }
    return variables;
  }

  saved_model::Objects& objects_;
  std::map<size_t, std::string> names_;
  int64_t visits_ = 0;
};

}  // namespace

void assign_object_weights(saved_model::Objects& objects, Network& network) {
  ObjectWeights(objects).assign(network, 0);
}

}  // namespace cnnscope::keras
