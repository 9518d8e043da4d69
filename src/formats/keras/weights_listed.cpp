#include <algorithm>
#include <map>
#include <unordered_map>

#include "formats/keras/weights.h"

namespace cnnscope::keras {
namespace {

using Stored = std::vector<StoredWeight>;

/// A list too long for one attribute is written as NAME0, NAME1 and so on.
std::optional<std::vector<std::string>> listed_names(const Hdf5File& file, const std::string& group,
                                                     const std::string& attribute) {
  std::optional<std::vector<std::string>> names = file.strings(group, attribute);
  if (names) return names;
  for (int part = 0; const auto more = file.strings(group, attribute + std::to_string(part));
       ++part) {
    if (!names) names.emplace();
    names->insert(names->end(), more->begin(), more->end());
  }
  return names;
}

std::string weights_group(const Hdf5File& file) {
  return file.contains("model_weights") ? "/model_weights/" : "/";
}

/// The layers at any depth that have weights or, not being understood, may have.
void collect_holders(LayerEntry& entry, std::vector<LayerEntry*>& holders) {
  if (entry.network) {
    for (LayerEntry& inner : entry.network->layers) collect_holders(inner, holders);
  } else if (!entry.recipe.slots.empty() || !entry.problem.empty()) {
    holders.push_back(&entry);
  }
}

bool needs_weights(LayerEntry& entry) {
  std::vector<LayerEntry*> holders;
  collect_holders(entry, holders);
  return std::any_of(holders.begin(), holders.end(),
                     [](const LayerEntry* holder) { return holder->problem.empty(); });
}

/// Shares out the one list of a nested model among its layers. Names decide where they can, since
/// the order depends on what was frozen when the file was saved.
class NestedWeights {
 public:
  NestedWeights(LayerEntry& model, const Stored& stored, const Dialect& dialect)
      : model_(model), stored_(stored), dialect_(dialect) {
    collect_holders(model, holders_);
    for (LayerEntry* holder : holders_) first_named_.emplace(holder->name, holder);
  }

  bool assign() {
    // A layer that is used in two of the inner models is usually listed once.
    const bool repeats = first_named_.size() < holders_.size();
    if (!by_name() && !by_order(false) && !(repeats && by_order(true))) return false;
    for (LayerEntry* holder : holders_) {
      const auto own = shares_.find(holder);
      give_weights(*holder,
                   own != shares_.end() ? own->second : shares_[first_named_[holder->name]]);
    }
    return true;
  }

 private:
  using Place = std::pair<LayerEntry*, size_t>;

  /// The layer whose name is the last, and then the longest, run of folders in "a/b/kernel:0".
  LayerEntry* owner_of(std::string_view path) const {
    constexpr size_t kNone = std::string_view::npos;
    for (size_t end = path.rfind('/'); end != kNone && end > 0; end = path.rfind('/', end - 1)) {
      for (size_t begin = 0; begin < end; begin = path.find('/', begin) + 1) {
        const auto found = first_named_.find(path.substr(begin, end - begin));
        if (found != first_named_.end()) return found->second;
      }
    }
    return nullptr;
  }

  bool by_name() {
    for (const StoredWeight& weight : stored_) shares_[owner_of(weight.name)].push_back(weight);
    return !shares_.contains(nullptr) &&
           std::all_of(holders_.begin(), holders_.end(), [&](const LayerEntry* holder) {
             return !holder->problem.empty() ||
                    shares_[first_named_[holder->name]].size() == holder->recipe.slots.size();
           });
  }

  bool by_order(bool repeats_are_shared) {
    std::vector<Place> places;
    add_trainable(model_, places);
    add_fixed(model_, places);
    if (repeats_are_shared) {
      std::erase_if(places,
                    [&](Place place) { return first_named_[place.first->name] != place.first; });
    }
    shares_.clear();
    size_t next = 0;
    for (const StoredWeight& weight : stored_) {
      LayerEntry* named = owner_of(weight.name);
      if (named && !named->problem.empty()) {
        shares_[named].push_back(weight);
        continue;
      }
      if (next == places.size()) return false;
      const auto [holder, slot] = places[next++];
      shares_[holder].resize(holder->recipe.slots.size());
      shares_[holder][slot] = weight;
    }
    return next == places.size();
  }

  static void add_slots(LayerEntry& entry, bool trainable, std::vector<Place>& places) {
    for (size_t slot = 0; slot < entry.recipe.slots.size(); ++slot) {
      if (entry.recipe.slots[slot].trainable == trainable) places.emplace_back(&entry, slot);
    }
  }

  static std::span<LayerEntry> inner_layers(const LayerEntry& entry) {
    return entry.network ? std::span(entry.network->layers) : std::span<LayerEntry>();
  }

  static void add_trainable(LayerEntry& entry, std::vector<Place>& places,
                            bool even_frozen = false) {
    if (!entry.trainable && !even_frozen) return;
    add_slots(entry, true, places);
    for (LayerEntry& inner : inner_layers(entry)) add_trainable(inner, places);
  }

  void add_fixed(LayerEntry& entry, std::vector<Place>& places) const {
    if (!entry.trainable && dialect_.major >= 3) {
      std::vector<LayerEntry*> holders;
      collect_holders(entry, holders);
      for (LayerEntry* holder : holders) {
        for (const bool trainable : {true, false}) add_slots(*holder, trainable, places);
      }
      return;
    }
    if (!entry.trainable) add_trainable(entry, places, true);
    add_slots(entry, false, places);
    for (LayerEntry& inner : inner_layers(entry)) add_fixed(inner, places);
  }

  LayerEntry& model_;
  const Stored& stored_;
  const Dialect& dialect_;
  std::vector<LayerEntry*> holders_;
  std::unordered_map<std::string_view, LayerEntry*> first_named_;
  std::map<LayerEntry*, Stored> shares_;
};

void assign_list(LayerEntry& entry, const Stored& stored, const Dialect& dialect, bool own) {
  const bool fits = entry.network
                        ? NestedWeights(entry, stored, dialect).assign()
                        : !entry.problem.empty() || stored.size() == entry.recipe.slots.size();
  if (!fits && !own) {
    fail("holds {} weights for layer '{}', which do not fit it. Check that they are this model's",
         stored.size(), entry.name);
  }
  if (!fits && entry.network) {
    entry.network = nullptr;
    entry.problem = "is a nested model whose weights cannot be matched to its layers";
  }
  if (!entry.network) give_weights(entry, stored);
}

}  // namespace

bool ListedWeights::is_in(const Hdf5File& file) {
  return listed_names(file, weights_group(file), "layer_names").has_value();
}

ListedWeights::ListedWeights(const Hdf5File& file) {
  const std::string root = weights_group(file);
  for (const std::string& holder : {std::string("/"), root}) {
    if (version_.empty()) version_ = file.text(holder, "keras_version");
    if (backend_.empty()) backend_ = file.text(holder, "backend");
  }
  const std::vector<std::string> none;
  for (const std::string& layer : listed_names(file, root, "layer_names").value_or(none)) {
    Group group{layer, {}};
    for (const std::string& name :
         listed_names(file, root + layer, "weight_names").value_or(none)) {
      if (name.ends_with("StateVar:0")) continue;  // a random layer's generator
      group.weights.push_back({name, file.dataset(fmt::format("{}{}/{}", root, layer, name))});
    }
    if (!group.weights.empty()) groups_.push_back(std::move(group));
  }
}

void ListedWeights::describe(Dialect& dialect) const {
  dialect.keras1_kernels = version_.empty() || version_.starts_with("1.");
  if (!backend_.empty()) {
    dialect.theano = backend_ == "theano";
  } else if (dialect.major < 2 && !groups_.empty()) {
    // Keras 1 does not name its backend, but TensorFlow ends every variable's name with ":0".
    dialect.theano = groups_[0].weights[0].name.find(':') == std::string::npos;
  }
}

void ListedWeights::assign(Network& network, const Dialect& dialect, bool own) const {
  std::unordered_map<std::string_view, const Group*> named;
  for (const Group& group : groups_) named.emplace(group.layer, &group);
  std::vector<LayerEntry*> holders;
  bool names_match = true;
  for (LayerEntry& entry : network.layers) {
    const bool needs = needs_weights(entry);
    const bool listed = named.contains(entry.name);
    if (needs || listed) holders.push_back(&entry);
    names_match &= listed || !needs;
  }
  // Keras goes by order alone, so a separate file may have been saved under other names.
  if (holders.size() != groups_.size() && !own) {
    fail(
        "holds weights for {} layers, and the model has {} that need them. Check that they are "
        "this model's",
        groups_.size(), holders.size());
  }
  for (size_t i = 0; i < holders.size(); ++i) {
    const bool by_order = !names_match && holders.size() == groups_.size();
    const Group* group = by_order ? &groups_[i] : named[holders[i]->name];
    if (!group) fail("holds no weights for layer '{}'. Save the model again", holders[i]->name);
    assign_list(*holders[i], group->weights, dialect, own);
  }
}

}  // namespace cnnscope::keras
