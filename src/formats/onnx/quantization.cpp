#include "graph/quantization.h"
#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast against `x`: one for all, one for each position
/// along `axis`, or one for each block along it.
Expr quantization_setting(const Call& call, size_t i, const Expr& x, int64_t axis) {
  const Expr values = call.setting(i).floats();
  if (element_count(values.shape()) == 1) return build::reshape(values, {});
  const int64_t block = call.integer("block_size", 0);
  if (block == 0) return values.rank() == 1 ? build::along_axis(values, axis, x.rank()) : values;
  const int along = normalized_axis(axis, x.rank());
  const AxisMap blocks = repeat_map(along, values.extent(along), std::min(block, x.extent(along)));
  return build::slice(build::resample(values, {blocks}), along, 0, x.extent(along));
}

Expr less_zero_point(const Call& call, const Expr& x, size_t zero_point, int64_t axis) {
  return call.has_input(zero_point) ? x - quantization_setting(call, zero_point, x, axis) : x;
}

/// Stored integers count as a weight, under the values that they stand for.
Expr counted_as_weight(Call& call, size_t i, Expr values, WeightRole role) {
  const Value& stored = call.value(i, role);
  if (values.is_constant() && stored.weights.empty() && !stored.stored_name.empty()) {
    call.weights.push_back(
        {std::string(stored.stored_name), role, call.graph[values.view.value].constant});
  }
  return values;
}

/// Input `i` under the scale and the zero point that follow it.
Expr dequantized(Call& call, size_t i, int64_t axis, WeightRole role = WeightRole::other) {
  const Expr x = call.setting(i).floats();
  return counted_as_weight(
      call, i, less_zero_point(call, x, i + 2, axis) * quantization_setting(call, i + 1, x, axis),
      role);
}

/// `x` under the scale at input `i` and the zero point that follows it.
Value quantized(const Call& call, const Expr& x, size_t i, int64_t axis) {
  auto type = static_cast<ElementType>(call.integer("output_dtype", 0));
  std::optional<Expr> zero;
  if (call.has_input(i + 1)) {
    type = call.setting(i + 1).type;
    zero = quantization_setting(call, i + 1, x, axis);
  }
  if (type == ElementType::undefined) type = ElementType::uint8;
  const ElementTraits traits = traits_of(type);
  if (!traits.integer || traits.bits > 32) {
    fail<Unsupported>("quantises to element type {}, which is not supported",
                      static_cast<int>(type));
  }
  return {
      build::quantize(x, quantization_setting(call, i, x, axis), zero,
                      static_cast<float>(traits.lowest()), static_cast<float>(traits.highest())),
      type};
}

Results quantize_linear(Call& call) {
  return quantized(call, call.input(0), 1, call.integer("axis", 1));
}

Results dequantize_linear(Call& call) {
  return Value(dequantized(call, 0, call.integer("axis", 1)), ElementType::float32);
}

Results dynamic_quantize_linear(Call& call) {
  const Expr x = call.input(0);
  const Expr zero = build::scalar(call.graph, 0);
  const Axes all = identity_order(x.rank());
  const Expr low =
      build::binary(BinaryOp::minimum, reduced(ReduceOp::minimum, x, all, false), zero);
  const Expr span = build::relu(reduced(ReduceOp::maximum, x, all, false)) - low;
  // The range's own gradient is rounding noise, all of it put on the two extreme values.
  const Expr scale =
      build::stop_gradient(build::where(span, span / 255, build::scalar(call.graph, 1)));
  const Expr zero_point = build::stop_gradient(
      build::unary(build::unary(0 - low / scale, {UnaryOp::round}), {UnaryOp::clamp, 0, 255}));
  return {Value(build::quantize(x, scale, zero_point, 0, 255), ElementType::uint8), scale,
          Value(zero_point, ElementType::uint8)};
}

Expr integer_kernel(Call& call, int64_t axis) {
  return counted_as_weight(call, 1, less_zero_point(call, call.setting(1).floats(), 3, axis),
                           WeightRole::kernel);
}

Results conv_integer(Call& call) {
  const Expr x = less_zero_point(call, call.input(0), 2, 1);
  return Value(build::round_straight_through(convolved(call, x, integer_kernel(call, 0))),
               ElementType::int32);
}

Results matmul_integer(Call& call) {
  const Expr x = less_zero_point(call, call.input(0), 2, -2);
  return Value(build::matmul(x, integer_kernel(call, -1)), ElementType::int32);
}

Results qlinear_conv(Call& call) {
  const Expr x = dequantized(call, 0, 1);
  Expr y = convolved(call, x, dequantized(call, 3, 0, WeightRole::kernel));
  if (call.has_input(8)) {
    const Expr bias =
        call.setting(8).floats() * call.setting(1).floats() * call.setting(4).floats();
    y = y + per_channel(counted_as_weight(call, 8, bias, WeightRole::bias), y);
  }
  return quantized(call, y, 6, 1);
}

Results qlinear_matmul(Call& call) {
  const Expr a = dequantized(call, 0, -2);
  return quantized(call, build::matmul(a, dequantized(call, 3, -1, WeightRole::kernel)), 6, -2);
}

constexpr Operator kQuantizationOperators[] = {
    {"ConvInteger", conv_integer, kConvAttributes},
    {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv, kConvAttributes},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kQuantizationOperators; }

}  // namespace cnnscope::onnx
