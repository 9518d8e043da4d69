#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// Nodes that together apply one function to each element of one value. Exporters spell activations
/// in many such ways, so they are told apart by what they compute rather than by their form.
struct Pointwise {
  ValueId start;
  /// Ascending. The last is the result.
  std::vector<ValueId> nodes;

  /// The function's values at a few points.
  std::vector<float> at(const Graph& graph, std::span<const float> points) const;
  /// Rises from 0 to 1 through (0, 1/2), as a sigmoid or a hard sigmoid does.
  bool is_sigmoid(const Graph& graph) const;
  /// Passes positive values and damps negative ones, as ReLU, ELU, swish and GELU do.
  bool is_rectifier(const Graph& graph) const;
};

/// Each way to see `end` as such a function, from the nearest start to the furthest.
std::vector<Pointwise> pointwise_readings(const Graph& graph, ValueId end);

/// The value that `id` is a rectifier of, if it is one: ReLU or its kin, quantised or not.
std::optional<ValueId> rectifier_input(const Graph& graph, ValueId id);

}  // namespace cnnscope
