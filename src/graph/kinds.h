#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

// What a node does. Code above the graph asks these, and never looks at a primitive's type or name.
namespace cnnscope {

/// Null for any other node. A dense layer is a convolution with no window.
const prim::Convolution::Parameters* convolution_of(const Node& node);
/// Whether it is a convolution whose kernel is a weight.
bool has_weight_kernel(const Graph& graph, ValueId id);
/// That weight as (spatial..., in / groups, out).
Tensor kernel_of(const Graph& graph, ValueId convolution);
/// The first such convolution among a layer's nodes.
std::optional<ValueId> kernel_user(const Graph& graph, const Layer& layer);
/// Null where the layer has none.
const Weight* weight_with_role(const Layer& layer, WeightRole role);

/// Null unless the node is a Unary, with this operation if one is given.
const UnaryFunction* unary_function(const Node& node, std::optional<UnaryOp> op = {});
std::optional<BinaryOp> binary_op(const Node& node);
/// Null unless the node pads.
const prim::Pad* padding_of(const Node& node);

bool is_input(const Node& node);
/// Both are inputs, both are constants, or one kind of primitive computes both.
bool same_kind(const Node& a, const Node& b);

bool is_reshape(const Node& node);
/// A reshape or a transposition.
bool only_rearranges(const Node& node);
/// Each value is one of its one operand's, a weighted mean of some, or padding.
bool moves_values(const Node& node);
/// Scaling and shifting its first operand scales and shifts its values alike.
bool passes_scaling(const Node& node);
bool is_resampling(const Node& node);
/// A gather at computed indices: operand 0 is the data, and 1 the indices.
bool picks_by_index(const Node& node);
bool is_max_pool(const Node& node);
bool is_softmax(const Node& node);
bool is_cast(const Node& node);
bool is_argmax(const Node& node);
bool is_join(const Node& node);
/// A product of two computed matrices.
bool is_matrix_product(const Node& node);
/// It normalises by its operand's own mean and variance.
bool is_standardization(const Node& node);

/// A softmax or a sigmoid, and what follows it without changing its meaning.
struct FinalActivation {
  enum class Kind { none, softmax, sigmoid };
  Kind kind = Kind::none;
  /// What goes into it; with none, the value itself.
  ValueId logits;
  /// The nodes after it that move values, in order.
  std::vector<ValueId> moves = {};
  /// The value is the logarithm of the probabilities.
  bool logarithmic = false;
};

/// Looks back from `value` through moves, quantisers and a logarithm.
FinalActivation final_activation(const Graph& graph, ValueId value);

/// The value that `value` is a quantised copy of, or else itself.
ValueId unquantized(const Graph& graph, ValueId value);
/// What a value is a scaled and shifted copy of, by numbers for all of it or for each channel.
ValueId unscaled(const Graph& graph, ValueId value);
/// Whether a value is a rectified or normalised layer, or a pooling of one, as features are and
/// scores are not.
bool ends_in_features(const Graph& graph, ValueId value);

/// The primitive that does to a crop of shape `operand` what the node does to the whole, or null.
PrimitivePtr primitive_for_crop(const Graph& graph, const Node& node, const Shape& operand);

}  // namespace cnnscope
