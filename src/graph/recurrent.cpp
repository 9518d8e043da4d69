#include "graph/recurrent.h"

#include <vector>

#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope::build {
namespace {

/// Appends each step of (batch, steps, n) as (batch, n). The gradient of a slice is as large as its
/// source, so halving saves a factor of the steps.
void split_steps(const Expr& x, std::vector<Expr>& steps) {
  const int64_t count = x.extent(1);
  if (count == 1) return steps.push_back(reshape(x, {x.extent(0), x.extent(2)}));
  split_steps(slice(x, 1, 0, count / 2), steps);
  split_steps(slice(x, 1, count / 2, count - count / 2), steps);
}

Expr times(const Expr& x, const Expr& kernel, const Recurrence& layer) {
  return matmul(layer.rounding ? layer.rounding(x) : x, kernel);
}

Expr plus_bias(const Expr& x, const std::optional<Expr>& bias) { return bias ? x + *bias : x; }

class RecurrentCell {
 public:
  struct State {
    Expr hidden;
    Expr cell;
  };

  RecurrentCell(const Recurrence& layer, int64_t units) : layer_(layer), units_(units) {
    if (layer.cell == Cell::gru) {
      for (int gate = 0; gate < 3; ++gate) kernels_.push_back(block(layer.recurrent_kernel, gate));
    }
  }

  /// `input` is one step's product with the kernel.
  State operator()(const Expr& input, const State& state) const {
    if (layer_.cell == Cell::gru) return {gru(input, state.hidden), state.cell};
    const Expr sum =
        plus_bias(times(state.hidden, layer_.recurrent_kernel, layer_), layer_.recurrent_bias) +
        input;
    return layer_.cell == Cell::lstm ? lstm(sum, state.cell)
                                     : State{layer_.activation(sum), state.cell};
  }

 private:
  Expr block(const Expr& x, int gate) const {
    return slice(x, -1, layer_.blocks[gate] * units_, units_);
  }

  Expr gru(const Expr& input, const Expr& hidden) const {
    const auto product = [&](const Expr& x, int gate) {
      const Expr y = times(x, kernels_[gate], layer_);
      return layer_.recurrent_bias ? y + block(*layer_.recurrent_bias, gate) : y;
    };
    const Expr update = layer_.gate_activation(product(hidden, 0) + block(input, 0));
    const Expr reset = layer_.gate_activation(product(hidden, 1) + block(input, 1));
    const Expr past = layer_.reset_after ? product(hidden, 2) * reset : product(hidden * reset, 2);
    return update * hidden + (1 - update) * layer_.activation(past + block(input, 2));
  }

  State lstm(const Expr& sum, const Expr& before) const {
    const auto gate = [&](int index, int peephole, const Expr& cell) {
      const Expr x = block(sum, index);
      return layer_.gate_activation(
          layer_.peepholes ? x + cell * slice(*layer_.peepholes, 0, peephole, 1) : x);
    };
    const Expr input = gate(0, 0, before);
    const Expr forget = layer_.coupled_gates ? 1 - input : gate(1, 1, before);
    Expr cell = forget * before + input * layer_.activation(block(sum, 2));
    if (layer_.cell_clip > 0) {
      cell = unary(cell, {UnaryOp::clamp, -layer_.cell_clip, layer_.cell_clip});
    }
    const Expr hidden = gate(3, 2, cell) * layer_.cell_activation(cell);
    return {layer_.projection ? matmul(hidden, *layer_.projection) : hidden, cell};
  }

  const Recurrence& layer_;
  int64_t units_;
  /// A GRU's recurrent kernel, by gate. They are cut once, so that each is packed once.
  std::vector<Expr> kernels_;
};

}  // namespace

RecurrentResult recurrent(const Expr& x, const Recurrence& layer) {
  const Expr& kernel = layer.recurrent_kernel;
  if (x.rank() != 3 || x.extent(1) < 1) {
    fail("needs an input of batch, steps and features, not {}", to_string(x.shape()));
  }
  if (layer.kernel.rank() != 2 || kernel.rank() != 2 ||
      layer.kernel.extent(1) != kernel.extent(1) ||
      kernel.extent(1) % gate_count(layer.cell) != 0) {
    fail("kernels of shapes {} and {} do not make {} gates", to_string(layer.kernel.shape()),
         to_string(kernel.shape()), gate_count(layer.cell));
  }
  const int64_t batch = x.extent(0);
  const int64_t steps = x.extent(1);
  if (steps > limits::kRecurrentSteps) {
    fail<LimitError>("{} steps are past the limit of {}", steps, limits::kRecurrentSteps);
  }
  const int64_t units = kernel.extent(1) / gate_count(layer.cell);
  const auto start = [&](const std::optional<Expr>& given, int64_t width) {
    return broadcast_to(given ? *given : scalar(*x.graph, 0), {batch, width});
  };
  std::vector<Expr> outputs;
  split_steps(plus_bias(times(x, layer.kernel, layer), layer.bias), outputs);
  const RecurrentCell cell(layer, units);
  RecurrentCell::State state{start(layer.initial_state, kernel.extent(0)),
                             start(layer.initial_cell, units)};
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t step = layer.backwards ? steps - 1 - i : i;
    RecurrentCell::State next = cell(outputs[step], state);
    Expr output = next.hidden;
    if (layer.mask) {
      const Expr runs = slice(*layer.mask, 1, step, 1);
      output = zero_unless(output, runs);
      next = {where(runs, next.hidden, state.hidden), where(runs, next.cell, state.cell)};
    }
    outputs[step] = reshape(output, {batch, 1, output.extent(1)});
    state = std::move(next);
  }
  RecurrentResult result{concatenate(outputs, 1), state.hidden, state.cell};
  for (Expr* y : {&result.sequence, &result.state, &result.cell}) {
    y->view.channel_axis = y->rank() - 1;
  }
  return result;
}

}  // namespace cnnscope::build
