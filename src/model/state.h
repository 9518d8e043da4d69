#pragma once

#include <filesystem>

#include "cnnscope/model.h"
#include "core/files.h"
#include "model/specimen.h"
#include "runtime/network.h"

// What the public handles hold. Only this folder and the Python module see it.
namespace cnnscope {

/// What a ModelOrigin is made from.
struct ModelFile {
  /// Absolute, as is that of the weights.
  std::filesystem::path path;
  LoadOptions options;
  std::shared_ptr<const MappedFile> file;
};

struct Model::State {
  State(std::filesystem::path file, std::shared_ptr<const ModelSource> source, StandIns stand_ins,
        ModelFile from)
      : path(std::move(file)),
        network(std::move(source), std::move(stand_ins)),
        origin(std::move(from)) {}

  std::filesystem::path path;
  Network network;
  ModelFile origin;
  /// What users are told of a graph's layers.
  struct Listing {
    std::vector<LayerInfo> layers;
    std::vector<int> outputs;
  };
  mutable Recent<GraphPtr, std::shared_ptr<const Listing>> listings{8};
};

struct Job::State {
  Model model;
  RunOptions options;
  GraphPtr graph;
  std::shared_ptr<const Model::State::Listing> listing;
  std::vector<Tensor> inputs;
  Preprocessing preprocessing;
  std::vector<std::string> notes;
  /// By input, for those that are pictures.
  std::map<int, std::pair<Picture, Preprocessing>> pictures;
  std::shared_ptr<TraceCache> traces = std::make_shared<TraceCache>(1);
};

/// A job at the model's own input size, or a usual one, that can be described but not run.
Job job_without_inputs(const Model& model, const RunOptions& options);

/// What a user gets for the stored value of one of a graph's layers.
LayerValues layer_values(const Graph& graph, int layer, Tensor stored);

}  // namespace cnnscope
