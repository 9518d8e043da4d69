#include <cmath>

#include "core/shape.h"
#include "formats/pt2/operators.h"
#include "graph/quantization.h"

namespace cnnscope::pt2 {
namespace {

Shape shape_to_fill(Call& call) {
  const bool is_like = call.has("self") && !call.node.name.starts_with("new_");
  return is_like ? call.value("self").expr.shape() : call.integers("size");
}

/// PyTorch leaves an empty tensor's values open.
template <int value>
Results uniform(Call& call) {
  call.ignore("stride physical_layout");
  return filled(call.graph, shape_to_fill(call), value);
}

Results full(Call& call) {
  return build::broadcast_to(converted(call, call.which("fill_value value src s")),
                             shape_to_fill(call));
}

Results arange(Call& call) {
  const double start = call.number("start", 0);
  const double step = call.number("step", 1);
  const int64_t count = whole_number(std::max(std::ceil((call.number("end") - start) / step), 0.0));
  return tabulated(call.graph, {count}, [=](int64_t i) {
    return static_cast<float>(start + static_cast<double>(i) * step);
  });
}

Results linspace(Call& call) {
  const double start = call.number("start");
  const int64_t count = call.integer("steps");
  const double step =
      (call.number("end") - start) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const Expr y = tabulated(call.graph, {count}, [=](int64_t i) {
    return static_cast<float>(start + static_cast<double>(i) * step);
  });
  return traits_of(call.result_type()).integer ? build::unary(y, {UnaryOp::truncate}) : y;
}

Results eye(Call& call) {
  const int64_t columns = call.integer("m", call.number("n"));
  return tabulated(call.graph, {call.integer("n"), columns},
                   [=](int64_t i) { return i / columns == i % columns; });
}

Results same(Call& call) {
  call.ignore("other copy");
  Value result = converted(call, "self");
  // A pooling's indices stay as they are.
  if (const Value& x = call.value("self");
      !x.window.empty() && call.result_type() == ElementType::int64)
    result = x;
  result.written = [](const Expr&, const Expr& values) { return values; };
  return result;
}

Results dropout(Call& call) {
  const bool has_rate = call.number("p") > 0;
  if (call.flag("train") && has_rate) {
    call.warning = kDropsNothing;
  }
  return same(call);
}

/// Quantises, dequantises, or does both, as its name says.
Results quantize(Call& call) {
  const Expr x = call.self();
  const auto setting = [&](std::string_view names) {
    const Expr values = call.tensor(call.which(names));
    return call.has("axis") ? build::along_axis(values, call.integer("axis"), x.rank())
                            : build::reshape(values, {});
  };
  const Expr scale = setting("scale scales");
  const Expr zero = call.has(call.which("zero_point zero_points"))
                        ? setting("zero_point zero_points")
                        : build::scalar(call.graph, 0);
  const float lowest = call.real("quant_min");
  const float highest = call.real("quant_max");
  call.ignore("out_dtype");
  const Expr codes = call.node.name.starts_with("dequantize")
                         ? x
                         : build::quantize(x, scale, zero, lowest, highest);
  return call.node.name.starts_with("quantize") ? codes : (codes - zero) * scale;
}

Results size_of(Call& call) {
  const Expr x = call.value("self").expr;
  return Value(static_cast<double>(call.has("dim") ? x.extent(call.integer("dim"))
                                                   : element_count(x.shape())));
}

Results item(Call& call) {
  if (!call.value("self").is_data()) return Value(call.number("self"));
  return build::reshape(call.self(), {});
}

Results assert_scalar(Call& call) {
  const std::string& message = call.find("assert_msg").text;
  if (!call.is_tensor("self") && !call.flag("self")) fail("{}", message);
  return {};
}

Results unchecked(Call& call) {
  for (const auto& [name, argument] : call.node.arguments) call.ignore(name);
  return {};
}

constexpr Operator kConstantOperators[] = {
    {"_assert_async _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size",
     unchecked},
    {"_assert_scalar", assert_scalar},
    {"alias contiguous detach lift_fresh positive requires_grad to type_as", same,
     Memory::converted},
    {"alias_copy clone detach_copy lift_fresh_copy _to_copy", same, Memory::copied},
    {"arange", arange},
    {"dropout alpha_dropout feature_dropout feature_alpha_dropout", dropout, Memory::converted},
    {"native_dropout", dropout, Memory::copied},
    {"eye", eye},
    {"fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask "
     "fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
     "quantized_decomposed.dequantize_per_channel quantized_decomposed.dequantize_per_tensor "
     "quantized_decomposed.quantize_per_channel quantized_decomposed.quantize_per_tensor",
     quantize},
    {"full full_like new_full fill copy scalar_tensor", full},
    {"item _local_scalar_dense", item},
    {"linspace", linspace},
    {"ones ones_like new_ones", uniform<1>},
    {"sym_size sym_numel", size_of},
    {"zeros zeros_like new_zeros zero empty empty_like empty_permuted empty_strided new_empty",
     uniform<0>},
};

}  // namespace

std::span<const Operator> constant_operators() { return kConstantOperators; }

Expr converted(Call& call, std::string_view name) {
  const Expr x = call.tensor(name);
  const ElementType from = call.type(call.find(name));
  const ElementType to = call.result_type();
  const ElementTraits traits = traits_of(to);
  if (!traits.integer || from == to || from == ElementType::boolean) return x;
  if (to == ElementType::boolean) return truth(x);
  const Expr whole = traits_of(from).integer ? x : build::unary(x, {UnaryOp::truncate});
  return traits.bits <= 16 ? build::wrapped(whole, traits.bits, traits.is_signed) : whole;
}

}  // namespace cnnscope::pt2
