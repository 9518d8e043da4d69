#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/keras/hdf5_file.h"
#include "formats/keras/network.h"
#include "formats/saved_model/objects.h"

namespace cnnscope::keras {

using Hdf5Ptr = std::shared_ptr<const Hdf5File>;

/// A data set, under the name that the file gives it.
struct StoredWeight {
  std::string name;
  ConstantPtr values;
};

/// Weights as .h5 files hold them: a list for each of the outermost model's layers.
class ListedWeights {
 public:
  static bool is_in(const Hdf5File& file);
  explicit ListedWeights(const Hdf5File& file);

  /// Sets what the weights' writer decides: the kernels' layout and orientation.
  void describe(Dialect& dialect) const;
  /// `own` says that the weights were saved together with the description.
  void assign(Network& network, const Dialect& dialect, bool own) const;

 private:
  struct Group {
    std::string layer;
    std::vector<StoredWeight> weights;
  };

  std::vector<Group> groups_;
  std::string version_;
  std::string backend_;
};

/// Assigns weights as .keras and .weights.h5 files hold them: in a tree of numbered classes, which
/// may be spread over several files.
void assign_weight_tree(const std::vector<Hdf5Ptr>& files, Network& network,
                        const Dialect& dialect);

/// Assigns weights as a SavedModel holds them.
void assign_object_weights(saved_model::Objects& objects, Network& network);

/// Gives a layer its weights, one for each slot if it has a recipe.
void give_weights(LayerEntry& entry, std::vector<StoredWeight> stored);
/// Once all are given: freezes the weights of frozen models, and joins those of shared layers.
void settle_weights(Network& network);

}  // namespace cnnscope::keras
