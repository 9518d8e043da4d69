#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/error.h"
#include "formats/layer_list.h"
#include "formats/tflite/model_file.h"

namespace cnnscope::tflite {

/// What a tensor stands for in the graph: real values, whatever type the file gives it.
struct Value {
  Expr expr;
  /// The weights that a constant is computed from.
  std::vector<Weight> weights = {};
  /// For a tensor that cannot be computed, the layer that is the trouble.
  std::string blocked_by = {};
};

/// An operator's outputs, in order, before their quantisation.
struct Results : std::vector<Expr> {
  using vector::vector;
  Results(std::vector<Expr> values) : vector(std::move(values)) {}
  Results(Expr value) { push_back(std::move(value)); }
};

/// One operator, as its function sees it. Accessors throw where it is malformed.
class Call {
 public:
  Graph& graph;
  const Subgraph& subgraph;
  const Operation& operation;
  /// Without a graph where an input is left out or cannot be read.
  std::vector<Value> inputs;
  /// Builds another of the file's subgraphs on these values.
  std::function<Results(int64_t number, const Results& arguments, std::vector<Weight>& weights)>
      inline_subgraph;
  /// The weights among the inputs read so far.
  std::vector<Weight> weights = {};
  /// A clamp that is left to the output's quantiser.
  std::optional<UnaryFunction> bounds = {};

  bool has_input(size_t i) const { return i < inputs.size() && operation.inputs[i] >= 0; }
  const TensorInfo& input_info(size_t i) const;
  const TensorInfo& output_info() const { return subgraph.tensors[operation.outputs[0]]; }
  Expr input(size_t i, WeightRole role = WeightRole::other);
  Results all_inputs();

  // Inputs that must not depend on the model's: shapes, bounds and axes.
  Tensor known(size_t i) const;
  Shape integers(size_t i) const;
  float number(size_t i) const;
  int64_t integer(size_t i) const;

  /// The defaults where the file has none. Refuses options that are newer than the schema.
  template <class Options>
  const Options& options() const {
    return *static_cast<const Options*>(checked_options(
        operation.stored->options_as<Options>(), Options::MiniReflectTypeTable()->num_elems));
  }
  /// y, with the activation that is fused into the operator.
  Expr activated(const Expr& y, schema::Activation activation);

  // For operators that multiply input `data` by a kernel, which is input 1.

  /// y plus input `bias` along the last axis, if there is such an input.
  Expr with_bias(const Expr& y, size_t bias, size_t data = 0);
  /// Where the kernel is integers and x is floats, the runtime quantises x as it goes, by the range
  /// of each item along its first `item_axes` axes.
  Expr as_multiplied(const Expr& x, size_t data, bool asymmetric, int item_axes = 1) const;

 private:
  const Value& value(size_t i) const;
  static const void* checked_options(const void* table, size_t known_fields);
};

/// The real values nearest to x that the tensor can hold, within the bounds.
Expr as_held_by(const TensorInfo& tensor, const Expr& x,
                const std::optional<UnaryFunction>& bounds = {});
/// Between the tensor's real values and its integers. Neither changes one that is not quantised.
Expr codes_of(const TensorInfo& tensor, const Expr& x);
Expr real_values_of(const TensorInfo& tensor, const Expr& codes);

}  // namespace cnnscope::tflite
