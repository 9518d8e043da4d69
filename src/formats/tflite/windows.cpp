// Convolutions, products, poolings and changes of resolution.
#include "core/shape.h"
#include "formats/tflite/operators.h"

namespace cnnscope::tflite {
namespace {

/// The options give the width first, and a window the height.
template <class Options>
Window window_from(const Options& options, const Shape& sizes, const Shape& input) {
  Window window = {{1, options.stride_h()}, {1, options.stride_w()}};
  if constexpr (requires { options.dilation_h(); }) {
    window[0].dilation = options.dilation_h();
    window[1].dilation = options.dilation_w();
  }
  if constexpr (requires { options.stride_d(); }) {
    window.insert(window.begin(), {1, options.stride_d(), options.dilation_d()});
  }
  if (sizes.size() < window.size()) fail("the kernel has too few axes");
  for (size_t i = 0; i < window.size(); ++i) window[i].size = sizes[i];
  return padded_window(window, options.padding() == schema::Padding::same, input);
}

/// `order` brings the kernel to (spatial..., in / groups, out).
template <class Options>
Results convolved(Call& call, const Axes& order, bool asymmetric) {
  const auto& options = call.options<Options>();
  const Expr x = call.as_multiplied(call.input(0), 0, asymmetric);
  const Expr kernel = build::transpose(call.input(1, WeightRole::kernel), order);
  const int64_t groups = x.extent(-1) / std::max<int64_t>(kernel.extent(-2), 1);
  const Expr y =
      build::convolution(x, kernel, window_from(options, kernel.shape(), x.shape()), groups);
  return call.activated(call.with_bias(y, 2), options.activation());
}

Results conv(Call& call) {
  const bool is_grouped = call.input(0).extent(-1) != call.input(1, WeightRole::kernel).extent(-1);
  const ConstantPtr& scales = call.input_info(1).scales;
  return convolved<schema::Conv>(call, {1, 2, 3, 0},
                                 is_grouped || (scales && scales->shape()[0] > 1));
}

Results depthwise_conv(Call& call) {
  return convolved<schema::Depthwise>(call, {1, 2, 0, 3}, true);
}

Results conv_3d(Call& call) { return convolved<schema::Conv3D>(call, identity_order(5), true); }

template <class Options>
Results transposed_conv(Call& call) {
  const auto& options = call.options<Options>();
  const Shape large = call.integers(0);
  Expr kernel = call.input(1, WeightRole::kernel);
  if (kernel.rank() == 4) kernel = build::transpose(kernel, {1, 2, 0, 3});
  const Expr x = call.as_multiplied(call.input(2), 2, true);
  check_length("the output's shape", large.size(), x.rank());
  element_count(large);
  const Window window =
      fitted_between(window_from(options, kernel.shape(), large), large, x.shape());
  return call.activated(call.with_bias(build::transposed_convolution(x, kernel, window), 3, 2),
                        options.activation());
}

Results fully_connected(Call& call) {
  const auto& options = call.options<schema::FullyConnected>();
  if (options.is_shuffled()) fail<Unsupported>("has shuffled weights, which are not supported");
  const Expr kernel = build::transpose(call.input(1, WeightRole::kernel), {1, 0});
  Expr x = call.input(0);
  if (!options.keep_axes()) x = build::reshape(x, {-1, kernel.extent(0)});
  x = call.as_multiplied(x, 0, options.asymmetric(), std::max(x.rank() - 1, 0));
  return call.activated(call.with_bias(build::matmul(x, kernel), 2), options.activation());
}

Results batch_matmul(Call& call) {
  const auto& options = call.options<schema::BatchMatMul>();
  const auto swapped_if = [](bool swaps, const Expr& x) {
    return swaps ? build::move_axis(x, -1, -2) : x;
  };
  const Expr a = swapped_if(options.transpose_a(), call.input(0));
  return build::matmul(call.as_multiplied(a, 0, options.asymmetric(), std::max(a.rank() - 1, 0)),
                       swapped_if(options.transpose_b(), call.input(1, WeightRole::kernel)));
}

/// Means of a few integers often lie halfway, and then go away from the code 0, not the real 0.
Expr with_codes_rounded(const Call& call, const Expr& y) {
  const TensorInfo& output = call.output_info();
  if (!output.is_integer()) return y;
  const IntegerCodes codes = output.codes.value_or(IntegerCodes());
  const Expr scale = build::scalar(call.graph, codes.scale);
  // The factor outweighs the rounding errors of real values.
  const Expr exact = (y / scale + codes.zero) * (1 + 0x1p-19F);
  return (build::round_straight_through(exact, UnaryOp::round_away) - codes.zero) * scale;
}

template <Expr (*pooled)(const Call&, const Expr&, const Window&)>
Results pool(Call& call) {
  const auto& options = call.options<schema::Pool>();
  const Expr x = call.input(0);
  const Window window = window_from(options, {options.height(), options.width()}, x.shape());
  return call.activated(pooled(call, x, window), options.activation());
}

Expr maxima(const Call&, const Expr& x, const Window& window) { return build::max_pool(x, window); }

Expr means(const Call& call, const Expr& x, const Window& window) {
  return with_codes_rounded(call, build::average_pool(x, window));
}

Expr root_mean_squares(const Call&, const Expr& x, const Window& window) {
  return raised(build::average_pool(x * x, window), 0.5F);
}

template <class Options, Filter filter>
Results resize(Call& call) {
  const auto& options = call.options<Options>();
  const Shape size = call.integers(1);
  check_length("the size", size.size(), 2);
  if (options.align_corners() && options.half_pixel_centers()) {
    fail<Unsupported>("aligns both corners and centres, which is not supported");
  }
  const ResizeAxis axes[] = {{1, size[0]}, {2, size[1]}};
  const Expr y = build::resize(
      call.input(0), axes,
      tensorflow1_resizing(filter, options.align_corners(), options.half_pixel_centers()));
  return filter == Filter::nearest ? y : with_codes_rounded(call, y);
}

template <class Options, auto rearrange>
Results shuffle_blocks(Call& call) {
  return rearrange(call.input(0), Shape(2, call.options<Options>().block_size()),
                   build::BlockOrder::block_major);
}

/// The blocks and the margins of the two operators that stand around a dilated convolution.
struct BatchBlocks {
  Shape sizes;
  build::Padding margins;
  /// Brings (batch, [position, place in block]..., channels) to (places..., batch, positions...).
  Axes order;

  BatchBlocks(const Call& call, int rank, int64_t sign) : sizes(call.integers(1)), margins(rank) {
    const Shape amounts = call.integers(2);
    check_length("the block's shape", sizes.size(), rank - 2);
    check_length("the padding", amounts.size(), 2 * sizes.size());
    if (element_count(sizes) < 1) fail("a block cannot be empty");
    for (int i = 1; i < rank - 1; ++i) {
      margins[i] = {sign * amounts[2 * i - 2], sign * amounts[2 * i - 1]};
      order.push_back(2 * i);
    }
    order.push_back(0);
    for (int i = 1; i < rank; ++i) order.push_back(2 * i - 1);
  }
};

Results space_to_batch(Call& call) {
  const BatchBlocks blocks(call, call.input(0).rank(), 1);
  const Expr x = build::pad(call.input(0), blocks.margins);
  Shape split = {x.extent(0)};
  Shape small = x.shape();
  small[0] = -1;
  for (size_t i = 0; i < blocks.sizes.size(); ++i) {
    split.insert(split.end(), {small[i + 1] /= blocks.sizes[i], blocks.sizes[i]});
  }
  split.push_back(x.extent(-1));
  return build::reshape(build::transpose(build::reshape(x, split), blocks.order), small);
}

Results batch_to_space(Call& call) {
  const Expr x = call.input(0);
  const BatchBlocks blocks(call, x.rank(), -1);
  Shape large = x.shape();
  large[0] = -1;
  Shape split = blocks.sizes;
  split.insert(split.end(), large.begin(), large.end());
  const Expr y = build::transpose(build::reshape(x, split), inverse_order(blocks.order));
  for (size_t i = 0; i < blocks.sizes.size(); ++i)
    large[i + 1] = element_count(Shape{large[i + 1], blocks.sizes[i]});
  return build::pad(build::reshape(y, large), blocks.margins);
}

constexpr Operator kWindowOperators[] = {
    {"AVERAGE_POOL_2D", pool<means>, kMoves},
    {"BATCH_MATMUL", batch_matmul},
    {"BATCH_TO_SPACE_ND", batch_to_space, kMoves},
    {"CONV_2D", conv},
    {"CONV_3D", conv_3d},
    {"CONV_3D_TRANSPOSE", transposed_conv<schema::Conv3D>},
    {"DEPTHWISE_CONV_2D", depthwise_conv},
    {"DEPTH_TO_SPACE", shuffle_blocks<schema::DepthToSpace, build::depth_to_space>, kMoves},
    {"FULLY_CONNECTED", fully_connected},
    {"L2_POOL_2D", pool<root_mean_squares>},
    {"MAX_POOL_2D", pool<maxima>, kMoves},
    {"RESIZE_BILINEAR", resize<schema::ResizeBilinear, Filter::linear>, kMoves},
    {"RESIZE_NEAREST_NEIGHBOR", resize<schema::ResizeNearest, Filter::nearest>, kMoves},
    {"SPACE_TO_BATCH_ND", space_to_batch, kMoves},
    {"SPACE_TO_DEPTH", shuffle_blocks<schema::SpaceToDepth, build::space_to_depth>, kMoves},
    {"TRANSPOSE_CONV", transposed_conv<schema::TransposeConv>},
};

}  // namespace

std::span<const Operator> window_operators() { return kWindowOperators; }

Window padded_window(Window window, bool same, const Shape& input) {
  check_length("the input's shape", input.size(), window.size() + 2);
  for (size_t i = 0; i < window.size(); ++i) {
    window[i].check();
    if (same) window[i].pad_same(input[i + 1]);
  }
  return window;
}

}  // namespace cnnscope::tflite
