// MediaPipe's custom operators. Their options are C structs of int32, whatever the file calls them.
#include "core/shape.h"
#include "formats/tflite/operators.h"

namespace cnnscope::tflite {
namespace {

/// The first fields of the struct, of which the first is the padding: 1 for same and 2 for valid.
Shape struct_fields(const Call& call, size_t count) {
  const std::string_view bytes = bytes_of(call.operation.stored->custom_options());
  Shape fields(count);
  if (bytes.size() >= 4 * count)
    decode_elements(ElementType::int32, bytes.data(), std::span(fields));
  if (fields[0] != 1 && fields[0] != 2) fail<Unsupported>("has options that are not MediaPipe's");
  return fields;
}

/// Padding, strides and sizes with the width first, and an activation.
Window pooling_in(const Shape& fields) { return {{fields[4], fields[2]}, {fields[3], fields[1]}}; }

/// For each position of `pooled`, where its window starts, numbered in rows of this length.
Expr window_starts(const Expr& pooled, const Window& window, int64_t row) {
  const int64_t width = pooled.extent(2);
  return tabulated(*pooled.graph, {pooled.extent(1), width, 1}, [=](int64_t i) {
    return static_cast<float>(window[0].start(i / width) * row + window[1].start(i % width));
  });
}

/// The second result is each maximum's place within its window, plus 0.1.
Results pool_with_places(Call& call) {
  const Shape fields = struct_fields(call, 6);
  if (fields[5] != 0) fail<Unsupported>("has an activation, which is not supported");
  const Expr x = call.input(0);
  const Window window = padded_window(pooling_in(fields), fields[0] == 1, x.shape());
  const Expr maxima = build::max_pool(x, window);
  const Expr switches = build::max_pool_switches(x, window, {0, window[1].size, 1, 0});
  return {maxima, build::as_float(switches) - window_starts(maxima, window, window[1].size) + 0.1F};
}

Results unpool_from_places(Call& call) {
  const Expr x = call.input(0);
  const Window window = padded_window(pooling_in(struct_fields(call, 5)), false, x.shape());
  // TensorFlow Addons has an operator of this name, with indices into the whole array.
  if (call.input_info(1).is_integer() || window[0].stride > window[0].size ||
      window[1].stride > window[1].size) {
    fail<Unsupported>("has integer indices, or gaps between its windows, which is not supported");
  }
  const Shape large = {x.extent(0), x.extent(1) * window[0].size, x.extent(2) * window[1].size,
                       x.extent(3)};
  element_count(large);
  const Expr place = build::unary(call.input(1), {UnaryOp::truncate});
  const Expr row = build::unary(place / static_cast<float>(window[1].size), {UnaryOp::floor});
  const Expr switches = row * static_cast<float>(large[2] - window[1].size) + place +
                        window_starts(x, window, large[2]);
  return build::max_unpool(x, build::as_switches(switches), window, large,
                           build::plane_numbering(large));
}

/// Its `same` padding is that of a convolution of the small map, not of the large one.
Results transposed_conv_with_bias(Call& call) {
  const Shape fields = struct_fields(call, 3);
  const Expr x = call.input(0);
  const Expr kernel = build::transpose(call.input(1, WeightRole::kernel), {1, 2, 0, 3});
  const Window window = padded_window(
      {{kernel.extent(0), fields[2]}, {kernel.extent(1), fields[1]}}, fields[0] == 1, x.shape());
  return call.with_bias(build::transposed_convolution(x, kernel, window), 2);
}

constexpr Operator kMediaPipeOperators[] = {
    {"Convolution2DTransposeBias", transposed_conv_with_bias},
    {"MaxPoolingWithArgmax2D", pool_with_places},
    {"MaxUnpooling2D", unpool_from_places},
};

}  // namespace

std::span<const Operator> mediapipe_operators() { return kMediaPipeOperators; }

}  // namespace cnnscope::tflite
