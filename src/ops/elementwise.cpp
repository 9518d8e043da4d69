#include "ops/elementwise.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/elementwise.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/strided.h"

namespace cnnscope::prim {

using StageKind = kernels::Stage::Kind;

Shape Unary::output_shape(std::span<const Shape> inputs) const { return inputs[0]; }

Kernel Unary::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    parallel_ranges(out.size(), 1, [&](int64_t begin, int64_t end) {
      kernels::apply_unary(function_, inputs[0].data() + begin, end - begin, out.data() + begin);
    });
  };
}

std::optional<Fusion> Unary::fusion(const Site&, int) const {
  constexpr std::pair<UnaryOp, StageKind> kOwnStages[] = {
      {UnaryOp::clamp, StageKind::clamp},
      {UnaryOp::swish, StageKind::swish},
      {UnaryOp::hard_swish, StageKind::hard_swish},
      {UnaryOp::sigmoid, StageKind::sigmoid}};
  Fusion fusion{{.kind = StageKind::function, .function = function_}};
  for (const auto& [op, kind] : kOwnStages) {
    if (op == function_.op && !function_.derivative) fusion.stage.kind = kind;
  }
  return fusion;
}

std::optional<ValueId> Unary::gradient(Backward& backward, int) const {
  if (function_.derivative) fail("second derivatives are not available");
  if (slope_ == Slope::zero) return {};
  if (slope_ == Slope::one) return backward.incoming;
  // The output tells as much as the input here, and the next layer keeps it anyway.
  if (function_.op == UnaryOp::clamp) {
    return backward.apply<Gate>({backward.incoming, backward.output}, function_.a, function_.b);
  }
  UnaryFunction slope = function_;
  slope.derivative = true;
  return backward.apply<Binary>(
      {backward.incoming, backward.apply<Unary>({backward.inputs[0]}, slope)}, BinaryOp::multiply);
}

// A quantiser's range comes from every position, but moves a value by less than a step.
Box Unary::reads(const Site&, int, const Box& box) const {
  return slope_ == Slope::zero ? Box(box.size()) : box;
}

Shape Binary::output_shape(std::span<const Shape> inputs) const {
  return broadcast_shapes(inputs[0], inputs[1]);
}

Kernel Binary::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  const StridedLoop loop = StridedLoop{site.output, broadcast_strides(site.inputs[0], site.output),
                                       broadcast_strides(site.inputs[1], site.output)}
                               .simplified();
  return [this, loop](auto inputs, auto, Tensor& out) {
    const int outer = rank_of(loop.shape) - 2;
    const int64_t rows = loop.shape[outer];
    const int64_t columns = loop.shape.back();
    const std::span<const int64_t> stack(loop.shape.data(), outer);
    const auto run = [&](int64_t begin, int64_t end) {
      int64_t column = begin % columns;
      for (int64_t matrix = begin / columns / rows, row = begin / columns % rows; begin < end;
           ++matrix, row = 0) {
        const float* x = inputs[0].data() + offset_of(matrix, stack, loop.first);
        const float* y = inputs[1].data() + offset_of(matrix, stack, loop.second);
        for (; row < rows && begin < end; column = 0) {
          const auto operand = [&](const float* values, const Shape& strides) {
            return kernels::Operand{values + row * strides[outer] + column * strides.back(),
                                    strides.back() == 0, strides[outer]};
          };
          const int64_t count = std::min(columns - column, end - begin);
          const int64_t runs = count < columns ? 1 : std::min(rows - row, (end - begin) / columns);
          kernels::apply_binary(op_, operand(x, loop.first), operand(y, loop.second), count,
                                out.data() + begin, runs);
          begin += runs * count;
          row += runs;
        }
      }
    };
    parallel_ranges(out.size(), 1, run);
  };
}

std::optional<Fusion> Binary::fusion(const Site& site, int input) const {
  if (site.inputs[input] != site.output) return {};
  const int other = 1 - input;
  const Shape& operand = site.inputs[other];
  const bool adds = op_ == BinaryOp::add;
  const bool commutes = adds || op_ == BinaryOp::multiply;
  if (commutes && operand == site.output) {
    return Fusion{{.kind = adds ? StageKind::add : StageKind::multiply}, other};
  }
  if (!operand.empty() && element_count(operand) != operand.back()) return {};
  if (commutes)
    return Fusion{{.kind = adds ? StageKind::add_channel : StageKind::scale_channel}, other};
  if (input == 0 && op_ == BinaryOp::divide) return Fusion{{.kind = StageKind::divide_channel}, 1};
  if (input == 0 && op_ == BinaryOp::prelu) return Fusion{{.kind = StageKind::leak_channel}, 1};
  return {};
}

std::optional<ValueId> Binary::gradient(Backward& backward, int input) const {
  using enum BinaryOp;
  const auto apply = [&](BinaryOp op, ValueId a, ValueId b) {
    return backward.apply<Binary>({a, b}, op);
  };
  const auto times = [&](ValueId a, ValueId b) { return apply(multiply, a, b); };
  const auto negated = [&](ValueId a) { return times(a, backward.scalar(-1)); };
  const ValueId x = backward.inputs[0];
  const ValueId y = backward.inputs[1];
  const ValueId g = backward.incoming;
  const bool first = input == 0;
  const auto full = [&]() -> std::optional<ValueId> {
    switch (op_) {
      case add:
        return g;
      case subtract:
        return first ? g : negated(g);
      case multiply:
        return times(g, first ? y : x);
      case divide:
        return apply(divide, first ? g : negated(times(g, backward.output)), y);
      case maximum:
      case minimum:
        // A tie goes to the first input, as in TensorFlow.
        return apply(first ? keep_if : keep_unless, g, apply(equal, x, backward.output));
      case power:
        if (first) return times(g, times(y, apply(power, x, apply(add, y, backward.scalar(-1)))));
        return apply(keep_if,
                     times(times(g, backward.output),
                           backward.apply<Unary>({x}, UnaryFunction{UnaryOp::log})),
                     apply(less, backward.scalar(0), x));
      case atan2:
        return apply(divide, times(g, first ? y : negated(x)),
                     apply(add, times(x, x), times(y, y)));
      case prelu: {
        const ValueId positive = apply(less, backward.scalar(0), x);
        const ValueId leaked = times(apply(keep_unless, g, positive), first ? y : x);
        return first ? apply(add, apply(keep_if, g, positive), leaked) : leaked;
      }
      case keep_if:
      case keep_unless:
        if (first) return apply(op_, g, y);
        return {};
      case equal:
      case less:
      case less_equal:
        return {};
    }
    return {};
  }();
  if (!full) return {};
  return summed_to_input(backward, *full, input);
}

Box Binary::reads(const Site& site, int input, const Box& box) const {
  return broadcast_reads(site.inputs[input], site.output, box);
}

Shape Gate::output_shape(std::span<const Shape> inputs) const {
  if (inputs[0] != inputs[1]) {
    fail("cannot gate {} by {}", to_string(inputs[0]), to_string(inputs[1]));
  }
  return inputs[0];
}

Kernel Gate::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  const int64_t channels = site.output.empty() ? 1 : site.output.back();
  return [channels, gate = fusion(site, 0)->stage](auto inputs, auto epilogue, Tensor&) {
    std::vector<kernels::Stage> stages = {gate};
    stages[0].operand = inputs[1].data();
    stages.insert(stages.end(), epilogue.begin(), epilogue.end());
    kernels::apply_epilogue(inputs[0].values(), channels, stages);
  };
}

std::optional<Fusion> Gate::fusion(const Site&, int input) const {
  if (input != 0) return {};
  return Fusion{{.kind = StageKind::gate, .function = {.a = low_, .b = high_}}, 1};
}

std::optional<ValueId> Gate::gradient(Backward& backward, int input) const {
  if (input != 0) return {};
  return backward.apply<Gate>({backward.incoming, backward.inputs[1]}, low_, high_);
}

Box Gate::reads(const Site&, int, const Box& box) const { return box; }

Shape Cast::output_shape(std::span<const Shape> inputs) const { return inputs[0]; }

Kernel Cast::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    if (to_ == DType::float32) {
      std::copy_n(inputs[0].indices(), out.size(), out.data());
      return;
    }
    std::transform(inputs[0].data(), inputs[0].data() + out.size(), out.indices(), [](float x) {
      if (x != std::trunc(x) || std::abs(x) > 0x1p24F) {
        fail("switch {} is not a whole number that float32 holds exactly", x);
      }
      return static_cast<int32_t>(x);
    });
  };
}

std::optional<ValueId> Cast::gradient(Backward&, int) const { return {}; }

Box Cast::reads(const Site&, int, const Box& box) const { return box; }

}  // namespace cnnscope::prim
