#include <algorithm>

#include "formats/onnx/operators.h"
#include "graph/recurrent.h"

namespace cnnscope::onnx {
namespace {

using build::Cell;
using build::Recurrence;

/// Those of each direction in turn. Each takes the next alpha and beta, if it has a use for them.
std::vector<Recurrence::Activation> cell_activations(const Call& call, Cell cell,
                                                     int64_t directions) {
  const Names usual = cell == Cell::lstm  ? Names{"Sigmoid", "Tanh", "Tanh"}
                      : cell == Cell::gru ? Names{"Sigmoid", "Tanh"}
                                          : Names{"Tanh"};
  Names names;
  for (int i = 0; i < directions; ++i) names.insert(names.end(), usual.begin(), usual.end());
  const size_t count = names.size();
  names = call.attribute("activations", names);
  // RNN's default names two, even for one direction.
  if (names.size() < count) check_length("activations", names.size(), count);
  Floats pools[] = {call.attribute("activation_alpha", Floats()),
                    call.attribute("activation_beta", Floats())};
  std::vector<Recurrence::Activation> activations;
  for (size_t i = 0; i < count; ++i) {
    Floats parameters;
    for (size_t k = 0; k < std::min<size_t>(activation_parameters(names[i]).size(), 2); ++k) {
      if (pools[k].empty()) break;
      parameters.push_back(pools[k].front());
      pools[k].erase(pools[k].begin());
    }
    const bool clips = call.has("clip") && i % usual.size() < 2;
    activations.emplace_back([=, name = names[i], bound = call.number("clip", 0)](const Expr& x) {
      return activated(clips ? build::unary(x, {UnaryOp::clamp, -bound, bound}) : x, name,
                       parameters);
    });
  }
  return activations;
}

/// Both directions of input `i`, as (directions, features, gates x units).
Expr recurrent_weights(Call& call, size_t i, bool quantized) {
  if (!quantized) return build::move_axis(call.input(i), 1, -1);
  const auto setting = [&](size_t at) {
    return build::reshape(call.setting(at).floats(), {call.setting(i).expr.extent(0), 1, -1});
  };
  const Expr values = (call.setting(i).floats() - setting(7 + 2 * i)) * setting(6 + 2 * i);
  return counted_as_weight(call, i, values, WeightRole::other);
}

template <Cell cell, bool quantized = false>
Results recurrent(Call& call) {
  const bool batch_first = call.flag("layout");
  const auto swapped_if = [](bool swaps, const Expr& x) {
    return swaps ? build::move_axis(x, 0, 1) : x;
  };
  const auto backwards = call.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  const auto activations = cell_activations(call, cell, std::ssize(backwards));
  const Expr x = swapped_if(!batch_first, call.input(0));
  const Expr kernels[] = {recurrent_weights(call, 1, quantized),
                          recurrent_weights(call, 2, quantized)};
  std::vector<Expr> sequences, states, cells;
  for (int way = 0; way < std::ssize(backwards); ++way) {
    const auto own = [&](const Expr& both) {
      check_length("the axis of directions", both.extent(0), backwards.size());
      return item_at(both, 0, way);
    };
    Recurrence layer{cell, own(kernels[0]), own(kernels[1])};
    if (quantized)
      layer.rounding = [&](const Expr& y) {
        const Results codes = lowered_as("DynamicQuantizeLinear", call, {y});
        return (codes[0].expr - codes[2].expr) * codes[1].expr;
      };
    const int64_t units = layer.recurrent_kernel.extent(0);
    check_length("hidden_size", call.integer("hidden_size", units), units);
    if (call.has_input(3)) {
      const Expr biases = build::reshape(own(call.input(3)), {2, build::gate_count(cell) * units});
      layer.bias = item_at(biases, 0, 0);
      layer.recurrent_bias = item_at(biases, 0, 1);
    }
    if (call.has_input(4)) {
      layer.mask = build::binary(BinaryOp::less, counting(call.graph, x.extent(1)),
                                 build::reshape(call.setting(4).floats(), {x.extent(0), 1}));
    }
    if (call.has_input(5)) layer.initial_state = own(swapped_if(batch_first, call.input(5)));
    const auto activation =
        activations.begin() + way * std::ssize(activations) / std::ssize(backwards);
    layer.gate_activation = activation[0];
    layer.activation = activation[cell == Cell::simple ? 0 : 1];
    layer.backwards = backwards[way];
    layer.reset_after = call.flag("linear_before_reset");
    if (cell == Cell::lstm) {
      // ONNX's order is input, output, forget and candidate.
      layer.blocks = {0, 2, 3, 1};
      layer.cell_activation = activation[2];
      layer.coupled_gates = call.flag("input_forget");
      if (call.has_input(6)) layer.initial_cell = own(swapped_if(batch_first, call.input(6)));
      if (call.has_input(7)) {
        layer.peepholes = build::resample(build::reshape(own(call.input(7)), {3, units}),
                                          {gather_map(0, 3, {0, 2, 1})});
      }
    }
    const build::RecurrentResult result = build::recurrent(x, layer);
    sequences.push_back(result.sequence);
    states.push_back(result.state);
    cells.push_back(result.cell);
  }
  const Expr y = stack(sequences, 2);
  Results results{batch_first ? y : build::move_axis(y, 0, 2),
                  swapped_if(batch_first, stack(states, 0))};
  if (cell == Cell::lstm) results.emplace_back(swapped_if(batch_first, stack(cells, 0)));
  return results;
}

#define CNNSCOPE_RECURRENT_ATTRIBUTES \
  "activation_alpha activation_beta activations clip direction hidden_size layout"
constexpr Operator kRecurrentOperators[] = {
    {"GRU", recurrent<Cell::gru>, CNNSCOPE_RECURRENT_ATTRIBUTES " linear_before_reset"},
    {"LSTM", recurrent<Cell::lstm>, CNNSCOPE_RECURRENT_ATTRIBUTES " input_forget"},
    {"RNN", recurrent<Cell::simple>, CNNSCOPE_RECURRENT_ATTRIBUTES},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kRecurrentOperators; }

Results dynamic_quantize_lstm(Call& call) { return recurrent<Cell::lstm, true>(call); }

}  // namespace cnnscope::onnx
