#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/keras/integers.h"
#include "formats/keras/tables.h"
#include "graph/model_source.h"

// A Keras model as its file describes it, before any shape is chosen.
namespace cnnscope::keras {

struct Network;

/// One entry in a model's list of layers. It is an input, a nested model, an operation, a layer
/// with a recipe, or something that has a problem.
struct LayerEntry {
  std::string name;
  /// The class, as the file writes it.
  std::string type;
  bool trainable = true;
  /// Nonzero, and equal, for the entries of one layer that several models share.
  double shared_id = 0;

  bool is_input = false;
  /// It is, or may be, Python code of the user's own.
  bool is_custom = false;
  std::unique_ptr<Network> network;
  /// How many TimeDistributed layers wrap `network`.
  int time_axes = 0;
  /// Where the Python module has traced a live layer's code into `network`: that layer's class.
  std::string traced_class = {};
  const OperationRow* operation = nullptr;
  Recipe recipe;
  /// Why it cannot run, to follow "layer 'x' ". Its weights are then whatever the file holds.
  std::string problem;

  /// One for each of the recipe's slots.
  std::vector<Weight> weights;

  const std::string& shown_type() const { return traced_class.empty() ? type : traced_class; }
};

/// One result of an earlier step.
struct Source {
  int step = 0;
  int output = 0;
};

/// One call of a layer.
struct Step {
  int layer = 0;
  /// Named arguments, whose tensors are numbered as `sources` are.
  Json arguments;
  std::vector<Source> sources;
  RecordedShapes recorded;
  /// As LayerEntry::problem, for this call alone.
  std::string problem;
};

struct NetworkInput {
  int step = 0;
  /// Its shape is empty where the file does not give one.
  InputSpec spec;
  IntegerType type = {};
};

struct Network {
  std::vector<LayerEntry> layers;
  std::vector<Step> steps;
  /// The steps, each after its sources and otherwise as the file lists them.
  std::vector<int> order;
  std::vector<NetworkInput> inputs;
  std::vector<Source> outputs;
};

/// Reads {"class_name": "Sequential" or "Functional", "config": ...}.
Network read_network(const Json& model, const Dialect& dialect);

/// The inputs, with what the file leaves out filled in from the first layers and their weights.
std::vector<InputSpec> input_specs(const Network& network);

Graph lower_network(const Network& network, const Dialect& dialect,
                    std::span<const InputSpec> inputs, std::span<const Shape> shapes,
                    const StandIns& stand_ins);

}  // namespace cnnscope::keras
