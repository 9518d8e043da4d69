#include "formats/keras/integers.h"

#include <algorithm>
#include <cmath>

#include "formats/keras/network.h"
#include "graph/quantization.h"

namespace cnnscope::keras {
namespace {

// Layers and operations, by their names in Keras 3, or else in TensorFlow.
constexpr std::string_view kPicking =
    "Reshape Flatten Permute RepeatVector Concatenate Stack ExpandDims Squeeze Transpose Swapaxes "
    "Moveaxis BroadcastTo Pad Tile Repeat Flip Roll GetItem Slice Split Unstack Take "
    "TakeAlongAxis tf.gather_nd "
    "tf.strided_slice tf.split tf.gather tf.nn.depth_to_space tf.nn.space_to_depth Identity Copy "
    "Dropout ZeroPadding1D ZeroPadding2D ZeroPadding3D Cropping1D Cropping2D Cropping3D "
    "MaxPooling1D MaxPooling2D MaxPooling3D GlobalMaxPooling1D "
    "GlobalMaxPooling2D GlobalMaxPooling3D Maximum Minimum Max Min Clip FloorDivide Mod";
constexpr std::string_view kOverflowing =
    "Add Subtract Multiply Square Power Negative Absolute tf.math.add_n tf.math.squared_difference";
constexpr std::string_view kMeans =
    "Mean GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D";

/// Keras 3 widens the type to suit a float or an array, where TensorFlow converts those.
bool widens_type(const Json& argument) {
  return argument.written_as_float || (argument.is_array() && tensor_of(argument));
}

Expr overflowed(const Expr& y, IntegerType type) {
  return type.bits > 16 ? y : build::wrapped(y, type.bits, type.is_signed);
}

}  // namespace

IntegerType IntegerType::named(std::string_view dtype) {
  for (const int bits : {8, 16, 32, 64}) {
    for (const bool is_signed : {true, false}) {
      const std::string name = fmt::format("{}int{}", is_signed ? "" : "u", bits);
      const auto same = [](char a, char b) { return std::tolower(a) == b; };
      if (std::ranges::equal(dtype, name, same)) return {bits, is_signed};
    }
  }
  return {};
}

IntegerType follow_integers(const LayerEntry& entry, Call& call, IntegerType type, Expr& y) {
  const auto is = [&](std::string_view names) {
    if (!entry.operation) return is_one_of(usual_class_name(entry.type), names);
    return std::ranges::any_of(words(names), [&](std::string_view name) {
      return find_operation(name) == entry.operation;
    });
  };
  const auto become = [&](Expr result, IntegerType result_type) {
    y = std::move(result);
    return result_type;
  };
  if (entry.operation && is("Cast")) {
    const IntegerType target = IntegerType::named(call.get("dtype").text);
    return target.bits == 0 || y.is_constant() ? target : become(overflowed(y, target), target);
  }
  if (type.bits == 0) return {};
  if (entry.recipe.needs_floats)
    fail<Unsupported>("computes with integers, which is not supported");
  const bool is_keras3 = call.dialect.major >= 3;
  for (const std::string_view key : {"x", "y", "x_min", "x_max"}) {
    if (is_keras3 && widens_type(call.get(key))) return {};
  }
  if (is(kPicking) || entry.recipe.repeats_values) return type;
  if (is(kOverflowing) || (!is_keras3 && is("Sum Prod"))) {
    return become(overflowed(build::round_straight_through(y), type), type);
  }
  if (!is_keras3 && is(kMeans)) return become(build::unary(y, {UnaryOp::truncate}), type);
  if (is("Average")) {
    const auto count = static_cast<float>(call.inputs().size());
    return become(overflowed(build::round_straight_through(y * count), type) / count, {});
  }
  if (is_keras3 && is("Resize Resizing UpSampling2D")) {
    if (call.is_before_keras3(6))
      return become(overflowed(build::truncate_straight_through(y), type), type);
    const float range = std::ldexp(1.F, type.bits);
    const float lowest = type.is_signed ? -range / 2 : 0;
    return become(build::quantize(y, call.scalar(1), {}, lowest, lowest + range - 1), type);
  }
  return {};
}

}  // namespace cnnscope::keras
