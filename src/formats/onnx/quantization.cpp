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

/// Input `i` under the scale and the zero point that follow it.
Expr dequantized(Call& call, size_t i, int64_t axis, WeightRole role = WeightRole::other) {
  const Expr x = call.setting(i).floats();
  return counted_as_weight(
      call, i, less_zero_point(call, x, i + 2, axis) * quantization_setting(call, i + 1, x, axis),
      role);
}

/// `x` under the scale at input `i` and the zero point that follows it, whose type overrides
/// `type`.
Value quantized(const Call& call, const Expr& x, size_t i, int64_t axis,
                ElementType type = ElementType::undefined) {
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
  return quantized(call, call.input(0), 1, call.integer("axis", 1),
                   static_cast<ElementType>(call.integer("output_dtype", 0)));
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

/// Stored in steps of the product of two scales, at inputs 1 and 4.
Expr dequantized_bias(Call& call, size_t i) {
  const Expr bias = call.setting(i).floats() * call.setting(1).floats() * call.setting(4).floats();
  return counted_as_weight(call, i, bias, WeightRole::bias);
}

/// Only ONNX Runtime's own operators can have their channels last.
Expr moved_channels(const Call& call, const Expr& x, int64_t from, int64_t to) {
  return call.flag("channels_last") ? build::move_axis(x, from, to) : x;
}

Results qlinear_conv(Call& call) {
  const Expr x = moved_channels(call, dequantized(call, 0, 1), -1, 1);
  Expr y = convolved(call, x, dequantized(call, 3, 0, WeightRole::kernel));
  if (call.has_input(8)) y = y + per_channel(dequantized_bias(call, 8), y);
  return quantized(call, moved_channels(call, y, 1, -1), 6, 1);
}

Results qlinear_matmul(Call& call) {
  const Expr a = dequantized(call, 0, -2);
  return quantized(call, build::matmul(a, dequantized(call, 3, -1, WeightRole::kernel)), 6, -2);
}

// ONNX Runtime's own.

/// QLinearAdd and its kin: the operator that the rest of the name gives, on `count` inputs that
/// each have a scale and a zero point, and then the result's.
template <size_t count>
Results qlinear(Call& call) {
  std::vector<Value> inputs;
  for (size_t i = 0; i < count; ++i) {
    inputs.emplace_back(moved_channels(call, dequantized(call, 3 * i, 1), -1, 1));
  }
  const std::string_view type = call.type().substr(std::string_view("QLinear").size());
  const Expr y = lowered_as(type, call, inputs, {}, call.integer("opset", 13))[0].expr;
  return quantized(call, moved_channels(call, y, 1, -1), 3 * count, 1, call.setting(0).type);
}

Results qlinear_concat(Call& call) {
  std::vector<Expr> parts;
  for (size_t i = 2; i < call.input_count(); i += 3) parts.push_back(dequantized(call, i, 1));
  return quantized(call, build::concatenate(parts, call.attribute<int64_t>("axis")), 0, 1);
}

Results qlinear_where(Call& call) {
  return quantized(
      call, build::where(call.input(0), dequantized(call, 1, 1), dequantized(call, 4, 1)), 7, 1);
}

Results nhwc_max_pool(Call& call) {
  const Expr x = build::move_axis(call.input(0), -1, 1);
  return build::move_axis(lowered_as("MaxPool", call, {x})[0].expr, 1, -1);
}

Results quantized_gemm(Call& call) {
  std::vector<Value> inputs = {
      dequantized(call, 0, 0),
      dequantized(call, 3, call.flag("transB") ? 0 : 1, WeightRole::kernel)};
  if (call.has_input(6)) inputs.emplace_back(dequantized_bias(call, 6));
  const Expr y =
      lowered_as("Gemm", call, inputs, {{.name = "beta", .value = call.number("alpha", 1)}})[0]
          .expr;
  return call.has_input(7) ? quantized(call, y, 7, 1) : Value(y, ElementType::float32);
}

/// The product of integers, less their zero point, with input 1. Its scale, its zero point and the
/// bias are at the inputs given.
Value scaled_product(Call& call, const Expr& steps, const Expr& step, size_t scale,
                     size_t zero_point, size_t bias) {
  const Expr stored = less_zero_point(call, call.setting(1).floats(), zero_point, -1);
  const Expr y = build::matmul(steps, counted_as_weight(call, 1, stored, WeightRole::kernel)) *
                 (step * call.setting(scale).floats());
  return {call.has_input(bias) ? y + call.input(bias, WeightRole::bias) : y, ElementType::float32};
}

Results dynamic_quantize_matmul(Call& call) {
  const Results a = dynamic_quantize_linear(call);
  return scaled_product(call, a[0].expr - a[2].expr, a[1].expr, 2, 3, 4);
}

Results matmul_integer_to_float(Call& call) {
  return scaled_product(call, less_zero_point(call, call.input(0), 4, -2), call.setting(2).floats(),
                        3, 5, 6);
}

Results quantized_attention(Call& call) {
  call.refuse_inputs({5, 8}, "a mask or past tokens");
  const Value packed = scaled_product(call, less_zero_point(call, call.input(0), 6, -2),
                                      call.setting(3).floats(), 4, 7, 2);
  return Value(packed_attention(call, packed.expr, {}), ElementType::float32);
}

/// The first `count` codes of each row of bytes, which hold their lowest bits first.
Expr unpacked_codes(const Expr& bytes, int64_t rows, int64_t count, int64_t bits) {
  const Expr places =
      tabulated(*bytes.graph, {8 / bits}, [=](int64_t i) { return 1 << (i * bits); });
  const Expr shifted =
      build::unary(build::reshape(bytes, {rows, -1, 1}) / places, {UnaryOp::floor});
  const Expr codes = build::wrapped(shifted, static_cast<int>(bits), false);
  return build::slice(build::reshape(codes, {rows, -1}), 1, 0, count);
}

/// "accuracy_level" allows the input to be rounded too, and does not ask for it.
Results matmul_of_few_bits(Call& call) {
  call.refuse_inputs({4}, "its blocks out of order");
  const int64_t bits = call.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || call.flag("weight_prepacked")) {
    fail<Unsupported>("has its weights packed in a way that is not supported");
  }
  const Expr x = call.input(0);
  const int64_t columns = call.attribute<int64_t>("N");
  const int64_t size = call.attribute<int64_t>("block_size");
  const Expr scales = build::reshape(call.setting(2).floats(), {columns, -1, 1});
  const Shape shape = {columns, scales.extent(1), size};
  check_length("K", call.attribute<int64_t>("K"), x.extent(-1));
  check_length("a block", element_count(shape) * bits / 8,
               element_count(call.setting(1).expr.shape()));
  Expr zero = build::scalar(call.graph, static_cast<float>(1 << (bits - 1)));
  if (call.has_input(3)) {
    zero = call.setting(3).floats();
    if (call.setting(3).is_integer()) zero = unpacked_codes(zero, columns, shape[1], bits);
    zero = build::reshape(zero, scales.shape());
  }
  const Expr codes = unpacked_codes(call.setting(1).floats(), columns, shape[1] * size, bits);
  const Expr rows = build::reshape((build::reshape(codes, shape) - zero) * scales, {columns, -1});
  const Expr kernel =
      counted_as_weight(call, 1, build::slice(rows, 1, 0, x.extent(-1)), WeightRole::kernel);
  const Expr y = build::matmul(x, build::move_axis(kernel, 0, 1));
  return call.has_input(5) ? y + call.input(5, WeightRole::bias) : y;
}

constexpr Operator kRuntimeQuantizationOperators[] = {
    {"DequantizeLinear", dequantize_linear, "axis"},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"MatMulNBits", matmul_of_few_bits, "K N accuracy_level bits block_size weight_prepacked"},
    {"NhwcMaxPool", nhwc_max_pool, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"QAttention", quantized_attention, "mask_filter_value num_heads scale unidirectional"},
    {"QGemm", quantized_gemm, "alpha transA transB"},
    {"QLinearAdd", qlinear<2>},
    {"QLinearAveragePool", qlinear<1>,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", qlinear_concat, "axis"},
    {"QLinearConv", qlinear_conv,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", qlinear<1>, "channels_last"},
    {"QLinearLeakyRelu", qlinear<1>, "alpha"},
    {"QLinearMul", qlinear<2>},
    {"QLinearSigmoid", qlinear<1>},
    {"QLinearSoftmax", qlinear<1>, "axis opset"},
    {"QLinearWhere", qlinear_where},
    {"QuantizeLinear", quantize_linear, "axis"},
};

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

Expr counted_as_weight(Call& call, size_t i, Expr values, WeightRole role) {
  const Value& stored = call.value(i, role);
  if (values.is_constant() && stored.weights.empty() && !stored.stored_name.empty()) {
    call.weights.push_back(
        {std::string(stored.stored_name), role, call.graph[values.view.value].constant});
  }
  return values;
}

std::span<const Operator> quantization_operators() { return kQuantizationOperators; }
std::span<const Operator> runtime_quantization_operators() { return kRuntimeQuantizationOperators; }

}  // namespace cnnscope::onnx
