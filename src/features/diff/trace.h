#pragma once

#include <optional>
#include <vector>

#include "features/diff/values.h"
#include "graph/quantization.h"

namespace cnnscope::diffing {

/// How a node's value came about, in terms that no file format or exporter changes.
struct Lineage {
  /// The node whose values it holds, perhaps transposed.
  const Node* root = nullptr;
  /// The last node that did more than apply a function to each value.
  const Node* origin = nullptr;
  /// The number of the last matched convolution that it depends on, or -1.
  int stage = -1;
  /// How many origins lie between that convolution and it.
  int steps = 0;
  /// What was applied to each value since the origin.
  int factors = 0;
  int offsets = 0;
  int nonlinearities = 0;
  /// Set where it holds a quantised model's integers.
  std::optional<IntegerCodes> codes = {};

  bool is_activated() const { return nonlinearities > 0; }
  /// Its origin is a convolution or dense layer that the other model does not have.
  bool is_of_unmatched_convolution() const;
};

/// The part that a layer plays between its source and its readers.
struct Role : Lineage {
  /// It only renames or transposes its source.
  bool is_alias = false;
  /// It applies a function to each value of its source, or more narrowly a factor and an offset.
  bool is_pointwise = false;
  bool is_affine = false;
  bool dequantises = false;
  /// Its only reader is affine, so an exporter may have folded the two into one.
  bool is_foldable = false;
  /// How many factors that reader and its like go on to apply.
  int factors_left = 0;
  /// It is an output, or something other than a pointwise layer reads it.
  bool is_final = false;
};

struct TracedLayer {
  LayerInfo info;
  /// Quantised integers are turned into the values that they stand for.
  Values values;
  Role role = {};
  std::vector<int> sources = {};
  std::vector<int> readers = {};
  /// The layer that it is an alias of, or itself.
  int base = -1;
  bool is_output = false;
  /// It stands for one of the model's inputs, which a recording may hold.
  bool is_input = false;
  /// The other trace's layer that it is paired with, or -1, and how far apart the two are.
  int twin = -1;
  Discrepancy discrepancy = {};
  /// The user chose its twin.
  bool is_pinned = false;

  bool is_paired() const { return twin >= 0; }
  double error() const { return discrepancy.error; }
};

/// The layers of A or of B, with their values. A recording's layers have no roles, and each is
/// taken to read the one before it.
struct Trace {
  /// Null for a recording.
  const Graph* graph = nullptr;
  std::vector<TracedLayer> layers;

  int size() const { return static_cast<int>(layers.size()); }
  const TracedLayer& operator[](int layer) const { return layers[layer]; }
};

/// `values` are those of all the graph's layers. `convolutions` are its matched nodes, in the order
/// that both models share. Any `inputs` become the first layers.
Trace trace_model(const Graph& graph, const std::vector<LayerValues>& values,
                  const std::vector<ValueId>& convolutions, std::span<const Tensor> inputs);
/// Leaves out the entries that are not numbers.
Trace trace_recording(const std::vector<NamedArray>& arrays);

}  // namespace cnnscope::diffing
