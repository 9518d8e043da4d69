// Operators that repeat or call others. They are unrolled, and each stays one layer.
#include "formats/tflite/operators.h"
#include "graph/recurrent.h"

namespace cnnscope::tflite {
namespace {

bool holds(const Results& condition) {
  check_length("a condition", condition.size(), 1);
  const Tensor value = known_values(condition[0]);
  check_length("a condition", value.size(), 1);
  return value.data()[0] != 0;
}

Results branch(Call& call) {
  const auto& options = call.options<schema::If>();
  const Results inputs = call.all_inputs();
  return call.inline_subgraph(holds(inputs[0]) ? options.then_subgraph() : options.else_subgraph(),
                              Results(inputs.begin() + 1, inputs.end()), call.weights);
}

Results loop(Call& call) {
  constexpr int kMostRounds = 1000;
  const auto& options = call.options<schema::While>();
  Results state = call.all_inputs();
  for (int round = 0; holds(call.inline_subgraph(options.condition(), state, call.weights));
       ++round) {
    if (round == kMostRounds) fail<LimitError>("it is past the limit of {} rounds", kMostRounds);
    state = call.inline_subgraph(options.body(), state, call.weights);
  }
  return state;
}

/// An operator of any name, with a subgraph that spells it out.
Results composite(Call& call) {
  const auto* options = call.operation.stored->later_options_as_Composite();
  return call.inline_subgraph(options ? options->decomposition() : 0, call.all_inputs(),
                              call.weights);
}

/// Its inputs are x, four kernels, four recurrent kernels, three peepholes, four biases, a
/// projection and its bias, the state, the cell, and four layer normalisations.
Results lstm(Call& call) {
  const auto& options = call.options<schema::Lstm>();
  if (!call.has_input(1) || call.has_input(17) || call.has_input(21) || options.diagonal() ||
      options.projection_clip() > 0 || options.activation() != schema::Activation::tanh) {
    fail<Unsupported>("is a variant of the LSTM that is not supported");
  }
  const auto joined = [&](size_t first, size_t count) {
    Results parts;
    for (size_t i = first; i < first + count; ++i) parts.push_back(call.input(i));
    return build::concatenate(parts, 0);
  };
  build::Recurrence layer{.kernel = build::transpose(joined(1, 4), {1, 0}),
                          .recurrent_kernel = build::transpose(joined(5, 4), {1, 0}),
                          .bias = joined(12, 4),
                          .cell_clip = options.cell_clip()};
  if (call.has_input(9)) layer.peepholes = build::reshape(joined(9, 3), {3, -1});
  if (call.has_input(16)) layer.projection = build::transpose(call.input(16), {1, 0});
  // A variable starts at zero, with the batch size that the file was converted for.
  if (!call.input_info(18).is_variable) layer.initial_state = call.input(18);
  if (!call.input_info(19).is_variable) layer.initial_cell = call.input(19);
  layer.rounding = [&](const Expr& x) {
    return call.as_multiplied(x, 0, options.asymmetric(), x.rank() - 1);
  };
  if (call.input_info(0).codes) {
    call.graph.warnings.push_back(
        fmt::format("layer '{}' is an LSTM of integers, whose inner steps are not rounded here",
                    call.output_info().name));
  }
  const int batch_axis = options.time_major() ? 1 : 0;
  const Expr x = build::move_axis(call.input(0), batch_axis, 0);
  return build::move_axis(build::recurrent(x, layer).sequence, 0, batch_axis);
}

constexpr Operator kControlOperators[] = {
    {"IF", branch},
    {"STABLEHLO_COMPOSITE", composite},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm},
    {"WHILE", loop},
};

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }

}  // namespace cnnscope::tflite
