#include "formats/keras/weights.h"

#include <algorithm>
#include <map>

namespace cnnscope::keras {
namespace {

using SharedLayers = std::map<std::pair<double, std::string>, const LayerEntry*>;

void settle(Network& network, bool trainable, double model_id, SharedLayers& shared) {
  for (LayerEntry& entry : network.layers) {
    const double id = entry.shared_id != 0 ? entry.shared_id : model_id;
    if (entry.network) {
      settle(*entry.network, trainable && entry.trainable, entry.shared_id, shared);
    }
    for (Weight& weight : entry.weights) weight.trainable &= trainable && entry.trainable;
    if (id == 0) continue;
    const LayerEntry* first = shared.try_emplace({id, entry.name}, &entry).first->second;
    for (size_t i = 0; first->weights.size() == entry.weights.size() && i < entry.weights.size();
         ++i) {
      entry.weights[i].values = first->weights[i].values;
    }
  }
}

/// Freezing a layer can change the order of its weights, so names decide where all of them match.
std::vector<StoredWeight> in_order_of(const std::vector<Slot>& slots,
                                      const std::vector<StoredWeight>& stored) {
  const auto own_name = [](const StoredWeight& weight) {
    const std::string name = weight.name.substr(weight.name.rfind('/') + 1);
    return name.substr(0, name.find(':'));
  };
  std::vector<StoredWeight> ordered;
  for (const Slot& slot : slots) {
    if (std::ranges::count(stored, slot.name, own_name) != 1) return stored;
    ordered.push_back(*std::ranges::find(stored, slot.name, own_name));
  }
  return ordered;
}

}  // namespace

void give_weights(LayerEntry& entry, std::vector<StoredWeight> stored) {
  const std::vector<Slot>& slots = entry.recipe.slots;
  if (entry.problem.empty() && stored.size() != slots.size()) {
    entry.problem = fmt::format("has {} weights in the file, where Keras's own {} has {}",
                                stored.size(), entry.type, slots.size());
  }
  if (entry.problem.empty()) stored = in_order_of(slots, stored);
  entry.weights.clear();
  for (size_t i = 0; i < stored.size(); ++i) {
    if (entry.problem.empty()) {
      entry.weights.push_back({slots[i].name, slots[i].role, stored[i].values, slots[i].trainable});
    } else {
      const bool is_statistic = stored[i].name.find("moving_") != std::string::npos;
      entry.weights.push_back({stored[i].name, WeightRole::other, stored[i].values, !is_statistic});
    }
  }
}

void settle_weights(Network& network) {
  SharedLayers shared;
  settle(network, true, 0, shared);
}

}  // namespace cnnscope::keras
