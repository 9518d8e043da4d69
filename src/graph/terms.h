#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/window.h"
#include "graph/graph.h"

// A layer's sliding windows, and the terms that one of its values is made from.
namespace cnnscope {

struct LayerWindow {
  Window window;
  /// 0 for a pooling.
  int64_t groups = 0;
  bool transposed = false;
};

/// Those of the layer's convolutions and poolings, in order.
std::vector<LayerWindow> layer_windows(const Graph& graph, const Layer& layer);

/// The operand's values behind one value, as planes of rows and columns.
struct Terms {
  enum class Kind { convolution, transposed, maximum, average, resampling, copy };

  struct Plane {
    /// -1 where it does not apply. A slice is a place along the first of three spatial axes.
    int64_t channel = -1;
    int64_t slice = -1;
    /// Of the values times their weights, or for a maximum, the highest value.
    double result = 0;
  };

  Kind kind = Kind::copy;
  /// Where they lie in the operand. -1 is padding, or a gap between the inputs of a transposed
  /// convolution.
  Shape rows = {};
  Shape columns = {};
  std::vector<Plane> planes = {};
  /// Both are (planes, rows, columns).
  std::vector<float> values = {};
  std::vector<float> weights = {};
  std::optional<float> bias = {};
  /// Of all the planes and the bias. The layer may go on to apply an activation or to round it.
  double result = 0;
};

/// The convolution, pooling or resampling that makes a layer's values. The graph must outlive it.
class LayerOperation {
 public:
  /// Nothing for a layer that does something else.
  static std::optional<LayerOperation> of(const Graph& graph, const Layer& layer);

  /// The nodes whose values terms() needs.
  const std::vector<ValueId>& operands() const { return operands_; }
  /// `offset` is the value's place in the layer's stored values.
  Terms terms(std::span<const Tensor> operands, int64_t offset) const;

 private:
  explicit LayerOperation(const Graph& graph) : graph_(&graph) {}

  const Graph* graph_;
  /// From the layer's value back to the operation, which is the last.
  std::vector<ValueId> path_;
  std::vector<ValueId> operands_;
  /// By how much the convolution's operand repeats each of the layer's input channels.
  int64_t repeats_ = 1;
};

}  // namespace cnnscope
