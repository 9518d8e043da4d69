#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

enum class AutoPad { none, same_upper, same_lower };

AutoPad auto_pad(const Call& call) {
  using enum AutoPad;
  return call.choice<AutoPad>("auto_pad", {{"NOTSET", none},
                                           {"", none},
                                           {"VALID", none},
                                           {"SAME_UPPER", same_upper},
                                           {"SAME_LOWER", same_lower}});
}

/// An attribute with `count` extents or offsets, bounded so that sums of them cannot overflow.
Integers extents_attribute(const Call& call, std::string_view name, size_t count,
                           int64_t fallback) {
  Integers values = call.attribute(name, Integers());
  if (values.empty()) values.assign(count, fallback);
  check_length(name, values.size(), count);
  for (const int64_t value : values) {
    if (value < 0 || value > limits::kSpatialExtent) {
      fail("{} must be from 0 to {}, not {}", name, limits::kSpatialExtent, value);
    }
  }
  return values;
}

/// The window as the attributes spell it out, before any automatic padding.
Window stated_window(const Call& call, const Shape& sizes, const Expr& x) {
  const size_t count = x.rank() - 2;
  check_length("the kernel's shape", sizes.size(), count);
  if (call.attribute("kernel_shape", sizes) != sizes) {
    fail("kernel_shape differs from the kernel's {}", to_string(sizes));
  }
  const Integers strides = extents_attribute(call, "strides", count, 1);
  const Integers dilations = extents_attribute(call, "dilations", count, 1);
  const Integers pads = extents_attribute(call, "pads", 2 * count, 0);
  Window window;
  for (size_t i = 0; i < count; ++i) {
    window.push_back(
        {sizes[i], strides[i], dilations[i], pads[i], pads[count + i], call.flag("ceil_mode")});
    window.back().check();
  }
  return window;
}

Window sliding_window(const Call& call, const Shape& sizes, const Expr& x) {
  Window window = stated_window(call, sizes, x);
  const AutoPad mode = auto_pad(call);
  for (size_t i = 0; i < window.size() && mode != AutoPad::none; ++i) {
    window[i].pad_same(x.extent(i + 1), mode == AutoPad::same_lower);
  }
  return window;
}

Window pooling_window(const Call& call, const Expr& x) {
  return sliding_window(call, call.attribute<Integers>("kernel_shape"), x);
}

Shape spatial_extents(const Expr& x) {
  const Shape shape = x.shape();
  return {shape.begin() + 2, shape.end()};
}

Expr with_bias(Call& call, const Expr& y) {
  return call.has_input(2) ? y + per_channel(call.input(2, WeightRole::bias), y) : y;
}

Results conv(Call& call) {
  const Expr x = call.input(0);
  return with_bias(call, convolved(call, x, call.input(1, WeightRole::kernel)));
}

Results conv_transpose(Call& call) {
  const Expr x = channels_last(call.input(0));
  const Expr stored = call.input(1, WeightRole::kernel);
  const Expr kernel = spatial_first(stored);
  Window window = stated_window(call, spatial_extents(stored), x);
  const Integers extra = extents_attribute(call, "output_padding", window.size(), 0);
  // Some exporters list the batch and channel extents too.
  const size_t listed = call.attribute("output_shape", Integers()).size();
  const size_t leading = std::cmp_equal(listed, x.rank()) ? 2 : 0;
  const Integers target = extents_attribute(call, "output_shape", leading + window.size(), 0);
  const AutoPad mode = auto_pad(call);
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const int64_t input = x.extent(i + 1);
    if (listed > 0 || mode != AutoPad::none) {
      const int64_t full = (input - 1) * axis.stride + axis.span() + extra[i];
      const int64_t total =
          full - (listed > 0 ? target[leading + i] : std::min(input * axis.stride, full));
      const int64_t cut = std::max<int64_t>(total, 0);
      axis.pad_begin = mode == AutoPad::same_upper ? cut / 2 : cut - cut / 2;
      axis.pad_end = total - axis.pad_begin;
    }
    axis.pad_end -= extra[i];
  }
  const Expr y = build::transposed_convolution(x, kernel, window, call.integer("group", 1));
  return with_bias(call, channels_first(y));
}

/// MaxPool's indices run flat over batch, channels and then the spatial axes of an array that is
/// given here channels last.
build::SwitchStrides flat_numbering(const Shape& shape, bool column_major) {
  const int spatial = rank_of(shape) - 2;
  build::SwitchStrides strides(shape.size());
  int64_t stride = 1;
  for (int i = 0; i < spatial; ++i) {
    const int axis = column_major ? 1 + i : spatial - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  strides.back() = stride;
  strides.front() = stride * shape.back();
  return strides;
}

Results max_pool(Call& call) {
  const Expr x = channels_last(call.input(0));
  const Window window = pooling_window(call, x);
  Results results = channels_first(build::max_pool(x, window));
  if (call.has_output(1)) {
    const auto numbering = flat_numbering(x.shape(), call.flag("storage_order"));
    results.emplace_back(channels_first(build::max_pool_switches(x, window, numbering)),
                         ElementType::int64);
    results.back().switch_range = element_count(x.shape());
  }
  return results;
}

Results max_unpool(Call& call) {
  const Expr x = channels_last(call.input(0));
  const Expr switches = channels_last(build::as_switches(call.setting(1).expr));
  const Window window = stated_window(call, call.attribute<Integers>("kernel_shape"), x);
  Shape shape = x.shape();
  if (call.has_input(2)) {
    shape = call.setting(2).integers();
    check_length("output_shape", shape.size(), x.rank());
    shape = permuted(shape, move_axis_order(x.rank(), 1, x.rank() - 1));
  } else {
    for (size_t i = 0; i < window.size(); ++i)
      shape[i + 1] = window[i].transposed_extent(shape[i + 1]);
  }
  element_count(shape);
  if (window.size() <= 3) {
    return channels_first(
        build::max_unpool(x, switches, window, shape, flat_numbering(shape, false)));
  }
  // Windows have three axes at most, but the numbering is the same with all of them merged into
  // one.
  const auto merged = [](const Shape& s) {
    return Shape{s[0], element_count(s, 1, rank_of(s) - 1), s.back()};
  };
  const Shape from = merged(x.shape());
  const Shape to = merged(shape);
  const WindowAxis whole{
      .size = to[1] + from[1] - 1, .pad_begin = from[1] - 1, .pad_end = from[1] - 1};
  const Expr y = build::max_unpool(
      build::reshape(x, from),
      build::as_switches(build::reshape(channels_last(call.setting(1).floats()), from)), {whole},
      to, flat_numbering(to, false));
  return channels_first(build::reshape(y, shape));
}

Results average_pool(Call& call) {
  const Expr x = channels_last(call.input(0));
  Window window = pooling_window(call, x);
  const bool count_padding = call.flag("count_include_pad");
  // PyTorch and ONNX Runtime leave an overhang out of the count, and ONNX's reference does not.
  // PyTorch has no dilated average, so those follow the reference, as ONNX's test suite requires.
  const bool dilates =
      std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.dilation > 1; });
  if (count_padding && dilates) window = padded_for_overhang(window, x);
  return channels_first(build::average_pool(x, window, count_padding));
}

Results lp_pool(Call& call) {
  const Expr x = channels_last(call.input(0));
  const auto p = static_cast<float>(call.integer("p", 2));
  const Expr powers = raised(build::unary(x, {UnaryOp::abs}), p);
  return channels_first(raised(window_sums(powers, pooling_window(call, x)), 1 / p));
}

template <ReduceOp op>
Results global_pool(Call& call) {
  const Expr x = call.input(0);
  return reduced(op, x, axes_from(2, x.rank()), true);
}

template <auto rearrange>
Results shuffle_blocks(Call& call) {
  using enum build::BlockOrder;
  const auto order =
      call.choice<build::BlockOrder>("mode", {{"DCR", block_major}, {"CRD", channel_major}});
  const Expr x = channels_last(call.input(0));
  const int64_t size = call.attribute<int64_t>("blocksize");
  if (size < 1) fail("blocksize must be positive, not {}", size);
  return channels_first(rearrange(x, Shape(x.rank() - 2, size), order));
}

constexpr Operator kWindowOperators[] = {
    {"AveragePool", average_pool,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Conv", conv, kConvAttributes},
    {"ConvTranspose", conv_transpose,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"DepthToSpace", shuffle_blocks<build::depth_to_space>, "blocksize mode"},
    {"GlobalAveragePool", global_pool<ReduceOp::mean>},
    {"GlobalMaxPool", global_pool<ReduceOp::maximum>},
    {"LpPool", lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", max_unpool, "kernel_shape pads strides"},
    {"SpaceToDepth", shuffle_blocks<build::space_to_depth>, "blocksize mode"},
};

}  // namespace

std::span<const Operator> window_operators() { return kWindowOperators; }

Expr convolved(const Call& call, const Expr& x, const Expr& kernel) {
  const Expr input = channels_last(x);
  const Expr taps = spatial_first(kernel);
  const Window window = sliding_window(call, spatial_extents(kernel), input);
  return channels_first(build::convolution(input, taps, window, call.integer("group", 1)));
}

}  // namespace cnnscope::onnx
