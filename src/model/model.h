#pragma once

#include <filesystem>
#include <tuple>

#include "cnnscope/model.h"
#include "core/files.h"
#include "graph/positions.h"
#include "model/stated.h"
#include "runtime/network.h"

namespace cnnscope {

struct ChangedGraph;
struct Detector;

/// What a ModelOrigin is made from.
struct ModelFile {
  /// Absolute, as is that of the weights.
  std::filesystem::path path;
  LoadOptions options;
  std::shared_ptr<const MappedFile> file;
};

/// What a Model holds.
struct ModelState {
  static const ModelState& of(const Model& model) { return *model.state_; }
  static Model model_of(std::shared_ptr<const ModelState> state) {
    Model model;
    model.state_ = std::move(state);
    return model;
  }

  ModelState(std::filesystem::path file, std::shared_ptr<const ModelSource> source,
             StandIns stand_ins, ModelFile from)
      : path(std::move(file)),
        network(std::move(source), std::move(stand_ins)),
        origin(std::move(from)),
        stated(network.info(),
               origin.options.name.empty() ? origin.path.lexically_normal().parent_path() : "") {}

  std::filesystem::path path;
  Network network;
  ModelFile origin;
  Stated stated;
  /// What users are told of a graph's layers.
  struct Listing {
    std::vector<LayerInfo> layers;
    std::vector<int> outputs;
  };
  mutable Recent<GraphPtr, std::shared_ptr<const Listing>> listings{8};
  /// By a graph, one of its inputs, and that input's batch axis and spatial axes.
  mutable Recent<std::tuple<GraphPtr, ValueId, int, Axes>, std::shared_ptr<const Positions>>
      positions{16};
  /// Null for a model that is no detector.
  mutable Recent<std::shared_ptr<const Positions>, std::shared_ptr<const Detector>> detectors{8};
  /// By a graph, and the channels that are zero in it.
  mutable Recent<std::pair<GraphPtr, decltype(RunOptions::zero)>,
                 std::shared_ptr<const ChangedGraph>>
      changed_graphs{4};
  /// What the weights show, by an input's number and its channels.
  mutable Recent<std::pair<int, int64_t>, Preprocessing> pixel_ranges{8};
  /// By an input's number, what with_picture_input() makes; null where it makes nothing.
  mutable Recent<int, std::shared_ptr<const ModelState>> unflattened{8};
};

inline const std::vector<InputSpec>& input_specs(const Model& model) {
  return ModelState::of(model).network.info().inputs;
}

}  // namespace cnnscope
