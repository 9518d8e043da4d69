// Takes one layer from B. Pairs are the joints at which both graphs can be cut, and B's nodes from
// one joint back to the joints before it are a piece. Fed A's values, a piece gives what A would
// hold if only that layer were B's.
//
// A joint lies after its layer's quantiser, and A's values enter the next piece unrounded, so each
// rounding counts once, against the layer that made the values. A pair whose two sides mean
// different things, as in a wrong pairing, is no joint: the pieces on both sides of it become one.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "features/diff/pairing.h"
#include "runtime/plan.h"

namespace cnnscope::diffing {

/// A node of A or of B, and how it holds the values that a pair stands for.
struct CutPoint {
  ValueId node;
  std::optional<IntegerCodes> codes;
  /// Of its axes, so that they line up with the other side's.
  Axes order;

  Tensor decoded(const Tensor& held) const { return dequantized(held, codes); }
  Tensor encoded(const Tensor& real) const;
};

struct Joint {
  /// A's layer.
  int layer;
  CutPoint a;
  CutPoint b;
};

/// By node of A, the values that it holds.
using NodeValues = std::map<ValueId, Tensor>;
NodeValues by_node(std::span<const ValueId> nodes, std::span<const Tensor> values);

struct Piece {
  Piece(const Graph& a, const Graph& b, const Joint& end,
        const std::map<ValueId, const Joint*>& joints_in_b);

  struct Result {
    /// Real values, with the axes of A's node.
    Tensor ours;
    Tensor theirs;
    double error;
    /// For each of the quantisers, the values that should come through it.
    std::vector<Tensor> unrounded;
  };
  Result run(const NodeValues& of_a, std::span<const Tensor> inputs_of_b) const;

  Joint joint;
  std::vector<Joint> sources;
  /// B's, in order.
  std::vector<ValueId> nodes;
  /// Those of its quantisers that have one fixed scale.
  std::vector<Quantizer> quantizers;
  /// The last of them makes its result.
  bool ends_quantized = false;

 private:
  const Graph* a_;
  const Graph* b_;
  CutPoint result_;
  /// Which of B's inputs it reads.
  std::vector<size_t> inputs_;
  std::shared_ptr<const Plan> plan_;
};

/// In the order of A's layers. The jobs that were paired show which pairs are joints.
std::vector<Piece> cut_into_pieces(const Pairing& pairing, bool is_equalised, const Job& a,
                                   const Job& b);

}  // namespace cnnscope::diffing
