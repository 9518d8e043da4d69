#include <random>

#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Results constant(Call& call) {
  if (call.has("value_int")) return integer_value(call.graph, {}, {call.integer("value_int", 0)});
  if (call.has("value_ints")) {
    const auto& values = call.attribute<Integers>("value_ints");
    return integer_value(call.graph, {std::ssize(values)}, values);
  }
  if (call.has("value_float"))
    return Value(build::scalar(call.graph, call.number("value_float", 0)), ElementType::float32);
  if (call.has("value_floats")) {
    const auto& values = call.attribute<Floats>("value_floats");
    return Value(build::constant(call.graph, Tensor({std::ssize(values)}, values)),
                 ElementType::float32);
  }
  return stored_value(call.graph, call.attribute<StoredTensor>("value"));
}

Results constant_of_shape(Call& call) {
  const Shape shape = call.setting(0).integers();
  if (!call.has("value")) return Value(filled(call.graph, shape, 0), ElementType::float32);
  const Value fill = stored_value(call.graph, call.attribute<StoredTensor>("value"));
  if (!fill.expr.graph) fail<Unsupported>("fills with a value of a type that is not supported");
  element_count(shape);
  return moved(reshaped(fill, {}),
               [&](const Expr& value) { return build::broadcast_to(value, shape); });
}

Results range(Call& call) {
  const bool whole = call.setting(0).is_integer();
  const auto number = [&](size_t i) {
    return whole ? static_cast<double>(call.integer_input(i)) : call.scalar_input(i);
  };
  return stepped_range(call.graph, number(0), number(1), number(2), whole);
}

/// Every float type is computed in float32, so a cast between them changes nothing.
Value converted(Value x, ElementType type) {
  const ElementTraits target = traits_of(type);
  if (target.bits == 0)
    fail<Unsupported>("casts to element type {}, which is not supported", static_cast<int>(type));
  if (type == x.type) return x;
  if (!target.integer) return {build::as_float(x.expr), type};
  if (type == ElementType::boolean) return {1 - is_zero(build::as_float(x.expr)), type};
  if (!x.is_integer()) {
    x = build::unary(x.expr, {UnaryOp::truncate});
    if (target.bits < 8) {
      // A float out of range is undefined. For these types, ONNX's reference gives 0.
      const UnaryFunction within_range{UnaryOp::clamp, static_cast<float>(target.lowest()),
                                       static_cast<float>(target.highest())};
      const Expr fits = build::binary(BinaryOp::equal, x.expr, build::unary(x.expr, within_range));
      return {build::binary(BinaryOp::keep_if, x.expr, fits), type};
    }
  }
  x.type = type;
  if (target.bits <= 16) x.expr = x.floats();
  return wrapped(x);
}

Results cast(Call& call) {
  return converted(call.value(0), static_cast<ElementType>(call.attribute<int64_t>("to")));
}

Results cast_like(Call& call) { return converted(call.value(0), call.setting(1).type); }

Results identity(Call& call) { return call.value(0); }

/// The mask of ONNX's reference implementation, which draws as NumPy's seeded generator does.
Expr seeded_mask(Graph& graph, const Shape& shape, uint32_t seed, float ratio) {
  return build::constant(
      graph, Constant::lazy(shape, [=] {
        std::mt19937 generator(seed);
        Tensor mask(shape);
        for (float& kept : mask.values()) {
          const double high = static_cast<double>(generator() >> 5U) * 0x1p-27;
          kept = high + static_cast<double>(generator() >> 6U) * 0x1p-53 >= ratio ? 1 : 0;
        }
        return mask;
      }));
}

Results dropout(Call& call) {
  const Expr x = call.input(0);
  const bool training = call.has_input(2) && call.scalar_input(2) != 0;
  const float ratio = !training ? 0 : call.has_input(1) ? call.scalar_input(1) : 0.5F;
  if (ratio == 0) return {x, Value(filled(call.graph, x.shape(), 1), ElementType::boolean)};
  if (!call.has("seed"))
    fail<Unsupported>("drops values at random, as the model was exported for training");
  const Expr mask =
      seeded_mask(call.graph, x.shape(), static_cast<uint32_t>(call.integer("seed", 0)), ratio);
  return {x * mask / (1 - ratio), Value(mask, ElementType::boolean)};
}

// "saturate" and "round_mode" bear only on 8-bit floats, which are refused.
constexpr Operator kConstantOperators[] = {
    {"Cast", cast, "round_mode saturate to"},
    {"CastLike", cast_like, "round_mode saturate"},
    {"Constant", constant, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, "value"},
    {"Dropout", dropout, "is_test ratio seed"},
    {"Identity", identity},
    {"Range", range, "stash_type"},
};

}  // namespace

std::span<const Operator> constant_operators() { return kConstantOperators; }

}  // namespace cnnscope::onnx
