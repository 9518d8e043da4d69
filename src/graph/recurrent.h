#pragma once

#include <array>
#include <functional>
#include <optional>

#include "graph/build.h"

// Recurrent layers, unrolled into ordinary nodes, which gives them their gradients.
namespace cnnscope::build {

enum class Cell { simple, gru, lstm };
/// How many blocks of columns a cell's kernels have.
constexpr int gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

/// One direction of a recurrent layer. The defaults are Keras's.
struct Recurrence {
  using Activation = std::function<Expr(const Expr&)>;
  static Expr sigmoid(const Expr& x) { return unary(x, {UnaryOp::sigmoid}); }
  static Expr tanh(const Expr& x) { return unary(x, {UnaryOp::tanh}); }

  Cell cell = Cell::lstm;
  /// (features, gates x units) and (state, gates x units).
  Expr kernel = {};
  Expr recurrent_kernel = {};
  /// (gates x units), added to the product with each kernel.
  std::optional<Expr> bias = {};
  std::optional<Expr> recurrent_bias = {};
  /// The block of columns that holds an LSTM's input gate, forget gate, candidate and output gate,
  /// or a GRU's update gate, reset gate and candidate. PyTorch's GRU has {1, 0, 2}.
  std::array<int, 4> blocks = {0, 1, 2, 3};
  Activation gate_activation = sigmoid;
  /// Of the candidate, or of a simple cell's state.
  Activation activation = tanh;
  /// If set, what the input and the state go through before their products with the kernels.
  Activation rounding = {};
  /// It runs from the last step to the first.
  bool backwards = false;
  /// (batch, state) and (batch, units). Zeros by default.
  std::optional<Expr> initial_state = {};
  std::optional<Expr> initial_cell = {};
  /// (batch, steps). Where it is 0, the step is passed over and gives zeros.
  std::optional<Expr> mask = {};

  /// A GRU's reset gate acts after the recurrent product, and not before.
  bool reset_after = true;

  /// What an LSTM's cell goes through on its way out.
  Activation cell_activation = tanh;
  /// (3, units): how much the input, forget and output gates see of the cell.
  std::optional<Expr> peepholes = {};
  /// The forget gate is 1 less the input gate.
  bool coupled_gates = false;
  /// If positive, the cell stays within this of zero.
  float cell_clip = 0;
  /// (units, state): makes the state smaller than the cell.
  std::optional<Expr> projection = {};
};

struct RecurrentResult {
  /// (batch, steps, state), in the input's order whichever way it ran.
  Expr sequence;
  /// After the step that ran last. Only an LSTM changes its cell.
  Expr state;
  Expr cell;
};

/// `x` is (batch, steps, features).
RecurrentResult recurrent(const Expr& x, const Recurrence& layer);

}  // namespace cnnscope::build
