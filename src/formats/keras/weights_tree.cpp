#include <algorithm>
#include <charconv>
#include <map>

#include "formats/keras/weights.h"

namespace cnnscope::keras {
namespace {

/// A class's name in the tree: Conv2DTranspose is conv2d_transpose, and ReLU is re_lu.
std::string snake_case(std::string_view type) {
  type.remove_prefix(type.rfind('>') + 1);  // the package of a registered class
  const auto is_lower = [&](size_t i) {
    return i < type.size() && type[i] >= 'a' && type[i] <= 'z';
  };
  std::string name;
  for (size_t i = 0; i < type.size(); ++i) {
    const bool upper = type[i] >= 'A' && type[i] <= 'Z';
    if (upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) name += '_';
    name += upper ? static_cast<char>(type[i] - 'A' + 'a') : type[i];
  }
  return name;
}

/// Evens out how versions and systems spell a path. tf.keras on Windows joined it with backslashes,
/// and private attributes have had several names.
std::string usual_path(std::string path) {
  std::replace(path.begin(), path.end(), '\\', '/');
  std::string usual = "/";
  for (std::string_view part : words(path, '/')) {
    if (part == "_layer_checkpoint_dependencies") part = "layers";
    if (part.starts_with('_')) part.remove_prefix(1);
    usual.append(part) += '/';
  }
  return usual;
}

class WeightTree {
 public:
  WeightTree(const std::vector<Hdf5Ptr>& files, const Dialect& dialect) : dialect_(dialect) {
    for (const Hdf5Ptr& file : files) {
      for (const std::string& top : file->links("/", false)) {
        if (!usual_path(top).starts_with("/layers/")) continue;
        links_.try_emplace(usual_path(top), file.get(), top);
        for (const std::string& inner : file->links(top, true)) {
          const std::string path = fmt::format("{}/{}", top, inner);
          links_.try_emplace(usual_path(path), file.get(), path);
        }
      }
    }
  }

  /// `folder` is empty for a model that the file does not hold.
  void assign(Network& network, const std::string& folder) {
    std::map<std::string, std::vector<LayerEntry*>> by_class;
    for (LayerEntry& entry : network.layers) {
      if (!entry.is_input && !entry.operation) by_class[snake_case(entry.type)].push_back(&entry);
    }
    std::map<const LayerEntry*, std::string> folders;
    for (auto& [name, entries] : by_class) {
      if (!folder.empty()) place(folder + "layers/" + name, entries, folders);
    }
    for (LayerEntry& entry : network.layers) {
      if (entry.is_input || entry.operation) continue;
      std::string own = folders[&entry];
      if (variables_in(own).empty() && share_earlier_weights(entry)) continue;
      if (entry.network) {
        for (int level = 0; level < entry.time_axes && !own.empty(); ++level) own += "layer/";
        assign(*entry.network, own);
      } else {
        assign_layer(entry, own);
      }
      stored_[{entry.type, entry.name}].push_back(&entry);
    }
  }

 private:
  struct Link {
    Link(const Hdf5File* file, std::string path) : file(file), path(std::move(path)) {}
    const Hdf5File* file;
    std::string path;
  };

  /// Finds the folders of one class's layers. A shared layer is stored only where it is first met.
  /// Keras 3 then leaves a gap in the numbers and tf.keras does not, while 2.13 skips every other
  /// number anyway.
  void place(const std::string& stem, std::vector<LayerEntry*> entries,
             std::map<const LayerEntry*, std::string>& folders) const {
    std::map<size_t, std::string> numbered;
    for (auto link = links_.lower_bound(stem); link != links_.end(); ++link) {
      if (!link->first.starts_with(stem)) break;
      const std::string_view rest = std::string_view(link->first).substr(stem.size());
      size_t number = 0;
      const char* end = rest.data();
      if (rest[0] == '_') end = std::from_chars(end + 1, end + rest.size(), number).ptr;
      if (*end == '/')
        numbered.try_emplace(number, link->first.data(), end + 1 - link->first.data());
    }
    const bool has_weights = !entries[0]->recipe.slots.empty();
    const std::string type = entries[0]->type;
    // Sub-models may each have their own layer of one name. Most files mark those that are shared.
    for (const bool only_marked : {true, false}) {
      if (dialect_.major >= 3 || numbered.size() >= entries.size()) break;
      std::erase_if(entries, [&](const LayerEntry* entry) {
        return stored_.contains({entry->type, entry->name}) &&
               (entry->shared_id != 0 || !only_marked);
      });
    }
    const bool in_sequence = numbered.size() == entries.size();
    auto next = numbered.begin();
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto found = in_sequence ? next++ : numbered.find(i);
      if (found != numbered.end()) folders[entries[i]] = found->second;
    }
    if (has_weights && numbered.size() > entries.size()) {
      fail("holds weights for {} {} layers, and the model has {}. Check that they are this model's",
           numbered.size(), type, entries.size());
    }
  }

  /// For a layer or a model with no weights of its own: takes those of the one that it repeats.
  bool share_earlier_weights(LayerEntry& entry) const {
    const auto found = stored_.find({entry.type, entry.name});
    if (found == stored_.end()) return false;
    std::vector<const LayerEntry*> twins;
    std::ranges::copy_if(found->second, std::back_inserter(twins),
                         [&](const LayerEntry* twin) { return has_same_layers(*twin, entry); });
    const auto marked = std::ranges::find(twins, entry.shared_id, &LayerEntry::shared_id);
    if (entry.shared_id != 0 && marked != twins.end()) twins = {*marked};
    if (twins.size() == 1) copy_weights(*twins[0], entry);
    if (twins.size() > 1 && !entry.recipe.slots.empty()) {
      entry.problem =
          "shares its weights with one of several layers of that name, and the file does not say "
          "which. Give them distinct names, or save the model as .h5";
      return true;
    }
    return twins.size() == 1;
  }

  static bool has_same_layers(const LayerEntry& a, const LayerEntry& b) {
    if (a.type != b.type || a.name != b.name || !a.network != !b.network) return false;
    return !a.network || std::ranges::equal(a.network->layers, b.network->layers, has_same_layers);
  }

  static void copy_weights(const LayerEntry& from, LayerEntry& to) {
    for (size_t i = 0; to.network && i < to.network->layers.size(); ++i) {
      copy_weights(from.network->layers[i], to.network->layers[i]);
    }
    std::vector<StoredWeight> stored;
    for (const Weight& weight : from.weights) stored.push_back({weight.name, weight.values});
    give_weights(to, stored);
  }

  /// Every variable below a folder, by its path from there.
  std::map<std::string, const Link*> variables_in(const std::string& folder) const {
    std::map<std::string, const Link*> variables;
    for (auto link = links_.lower_bound(folder); link != links_.end() && !folder.empty(); ++link) {
      if (!link->first.starts_with(folder)) break;
      const std::string path = link->first.substr(folder.size());
      const std::vector<std::string_view> parts = words(path, '/');
      const bool is_variable = parts.size() >= 2 && parts[parts.size() - 2] == "vars";
      if (is_variable && path.find("seed_generator/") == path.npos) {
        variables.emplace(path.substr(0, path.size() - 1), &link->second);
      }
    }
    return variables;
  }

  void assign_layer(LayerEntry& entry, const std::string& folder) const {
    std::map<std::string, const Link*> variables = variables_in(folder);
    std::vector<StoredWeight> stored;
    const auto take = [&](auto variable) {
      stored.push_back({variable->first, variable->second->file->dataset(variable->second->path)});
      variables.erase(variable);
    };
    std::map<std::string, int> taken;
    for (const Slot& slot : entry.recipe.slots) {
      const auto next_path = [&] {
        return fmt::format("{}vars/{}", slot.folder, taken[slot.folder]++);
      };
      for (int i = 0; i < slot.copies_before; ++i) variables.erase(next_path());
      const auto found = variables.find(next_path());
      if (found == variables.end()) {
        fail("holds no {} for layer '{}'. Check that the weights are this model's", slot.name,
             entry.name);
      }
      take(found);
    }
    while (!variables.empty()) take(variables.begin());
    give_weights(entry, stored);
  }

  const Dialect& dialect_;
  /// By usual path, each ending in a slash.
  std::map<std::string, Link> links_;
  /// The layers and models that have been read, by class and name.
  std::map<std::pair<std::string, std::string>, std::vector<const LayerEntry*>> stored_;
};

}  // namespace

void assign_weight_tree(const std::vector<Hdf5Ptr>& files, Network& network,
                        const Dialect& dialect) {
  WeightTree(files, dialect).assign(network, "/");
}

}  // namespace cnnscope::keras
