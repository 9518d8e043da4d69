#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "features/diff/values.h"
#include "graph/graph.h"

namespace cnnscope::diffing {

/// The part that a layer plays, in terms that no file format or exporter changes.
struct Role {
  /// The number of the last matched convolution that it depends on, or -1.
  int stage = -1;
  /// The last node that did more than apply a function to each value, and that node's primitive.
  ValueId origin = -1;
  std::string_view kind;
  /// How many such nodes lie between the stage's convolution and the layer.
  int steps = 0;
  /// Something that is not linear has been applied since the origin.
  bool curved = false;

  /// It only renames or transposes its source.
  bool is_alias = false;
  /// It applies a function to each value of its source, or more narrowly a factor and an offset.
  bool is_pointwise = false;
  bool is_affine = false;
  /// It turns values into a quantised model's integers, or back.
  bool quantises = false;
  bool dequantises = false;

  /// How many factors and offsets were applied since the origin.
  int factors = 0;
  int offsets = 0;
  /// Its only reader is affine, so an exporter may have folded the two into one.
  bool continues = false;
  /// How many factors that reader and its like go on to apply.
  int factors_left = 0;
  /// It is an output, or something other than a pointwise layer reads it.
  bool ends = false;
  /// It leads to no later stage or output, as the layers that follow cannot be computed.
  bool is_cut_off = false;
};

struct SideLayer {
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
};

/// One of the two things compared. A recording's layers have no roles, and each is taken to read
/// the one before it.
struct Side {
  /// Null for a recording.
  const Graph* graph = nullptr;
  std::vector<SideLayer> layers;

  int size() const { return static_cast<int>(layers.size()); }
  const SideLayer& operator[](int layer) const { return layers[layer]; }
  /// Whether `later` depends on `earlier`.
  bool precedes(int earlier, int later) const { return ancestry[later][earlier]; }

  std::vector<std::vector<bool>> ancestry = {};
};

/// `values` are those of all the graph's layers. `convolutions` are its nodes that have twins, in
/// the order that both sides share. Any `inputs` become the first layers.
Side model_side(const Graph& graph, const std::vector<LayerValues>& values,
                const std::vector<ValueId>& convolutions, std::span<const Tensor> inputs);
/// Leaves out the entries that are not numbers.
Side recorded_side(const std::vector<NamedArray>& arrays);

}  // namespace cnnscope::diffing
