#include "formats/tflite/call.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope::tflite {

constexpr float kEndless = std::numeric_limits<float>::infinity();

const TensorInfo& Call::input_info(size_t i) const {
  if (!has_input(i)) fail<ModelError>("input {} is missing", i + 1);
  return subgraph.tensors[operation.inputs[i]];
}

const Value& Call::value(size_t i) const {
  const std::string_view problem = input_info(i).problem;
  if (!problem.empty()) fail<Unsupported>("reads a tensor {}, which is not supported", problem);
  return inputs[i];
}

Expr Call::input(size_t i, WeightRole role) {
  note_weights(weights, value(i).weights, role);
  return value(i).expr;
}

Results Call::all_inputs() {
  Results all;
  for (size_t i = 0; i < std::max<size_t>(inputs.size(), 1); ++i) all.push_back(input(i));
  return all;
}

Tensor Call::known(size_t i) const { return known_values(value(i).expr); }

Shape Call::integers(size_t i) const {
  const Tensor values = known(i);
  Shape numbers;
  // A bound that is too large for a float to hold exactly means the end of its axis.
  for (const float x : values.values())
    numbers.push_back(std::llrint(std::clamp(x, -0x1p40F, 0x1p40F)));
  return numbers;
}

float Call::number(size_t i) const {
  check_length("a scalar input", known(i).size(), 1);
  return known(i).data()[0];
}

int64_t Call::integer(size_t i) const {
  number(i);
  return integers(i)[0];
}

const void* Call::checked_options(const void* table, size_t known_fields) {
  // A list of no fields, and a table that points back to it.
  alignas(4) static constexpr uint8_t kNoOptions[] = {4, 0, 4, 0, 4, 0, 0, 0};
  if (!table) return kNoOptions + 4;
  const auto& fields = *static_cast<const flatbuffers::Table*>(table);
  const auto end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(fields.GetVTable());
  for (int slot = flatbuffers::FieldIndexToOffset(known_fields); slot < end; slot += 2) {
    if (fields.CheckField(slot)) fail<Unsupported>("has an option that is too new to be supported");
  }
  return table;
}

Expr Call::activated(const Expr& y, schema::Activation activation) {
  using enum schema::Activation;
  if (activation == none) return y;
  if (activation == tanh) return build::unary(y, {UnaryOp::tanh});
  if (activation == relu) bounds = {UnaryOp::clamp, 0, kEndless};
  if (activation == relu6) bounds = {UnaryOp::clamp, 0, 6};
  if (activation == relu_n1_to_1) bounds = {UnaryOp::clamp, -1, 1};
  if (!bounds)
    fail<Unsupported>("has activation {}, which is not supported", static_cast<int>(activation));
  return y;
}

Expr Call::with_bias(const Expr& y, size_t bias, size_t data) {
  if (!has_input(bias)) return y;
  Expr values = build::reshape(input(bias, WeightRole::bias), {-1});
  // The runtime adds its integers to the sums, even where the file gives it another scale.
  const auto& codes = input_info(data).codes;
  if (codes && input_info(1).scales && input_info(bias).raw && input_info(bias).is_integer()) {
    values = build::reshape(build::constant(graph, input_info(bias).raw), {-1}) *
             (build::constant(graph, input_info(1).scales) * codes->scale);
  }
  check_length("the bias", values.extent(0), y.extent(-1));
  return y + values;
}

Expr Call::as_multiplied(const Expr& x, size_t data, bool asymmetric, int item_axes) const {
  if (input_info(data).is_integer() || !input_info(1).codes) return x;
  if (input_info(1).type == ElementType::uint8) {
    fail<Unsupported>("multiplies floats by uint8 weights. Convert the model with TensorFlow 2");
  }
  const auto largest = [&](ReduceOp op, float sign) {
    return build::relu(reduced(op, x, axes_from(item_axes, x.rank()), true) * sign);
  };
  const Expr high = largest(ReduceOp::maximum, 1);
  const Expr low = largest(ReduceOp::minimum, -1);
  const Expr step =
      asymmetric ? (high + low) / 255 : build::binary(BinaryOp::maximum, high, low) / 127;
  const Expr scale = build::stop_gradient(build::unary(step, {UnaryOp::clamp, 1e-30F, kEndless}));
  // Every value is within the range, so neither the zero point nor a clamp changes it.
  return build::round_straight_through(x * (1 / scale), UnaryOp::round_away) * scale;
}

Expr as_held_by(const TensorInfo& tensor, const Expr& x,
                const std::optional<UnaryFunction>& bounds) {
  // Only after a sum is a quantiser's own clamp taken for a rectifier.
  if (bounds && !(tensor.codes && is_sum((*x.graph)[x.view.value])))
    return as_held_by(tensor, build::unary(x, *bounds));
  if (!tensor.codes) return x;
  const ElementTraits traits = traits_of(tensor.type);
  if (traits.bits > 32) fail("tensor '{}' is quantised to 64 bits", tensor.name);
  // Counting steps from the zero point saves adding it and taking it off again.
  const auto [scale, zero] = *tensor.codes;
  float lowest = static_cast<float>(traits.lowest()) - zero;
  float highest = static_cast<float>(traits.highest()) - zero;
  if (bounds) {
    lowest = std::max(lowest, std::round(bounds->a / scale));
    highest = std::min(highest, std::round(bounds->b / scale));
  }
  const Expr step = build::scalar(*x.graph, scale);
  return build::quantize(x, step, {}, lowest, highest, UnaryOp::round_away) * step;
}

Expr codes_of(const TensorInfo& tensor, const Expr& x) {
  return tensor.codes ? build::round_straight_through(x / tensor.codes->scale) + tensor.codes->zero
                      : x;
}

Expr real_values_of(const TensorInfo& tensor, const Expr& codes) {
  return tensor.codes ? (codes - tensor.codes->zero) * tensor.codes->scale : codes;
}

}  // namespace cnnscope::tflite
