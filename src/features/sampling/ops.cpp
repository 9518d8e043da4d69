#include "cnnscope/ops.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "features/sampling/ops_call.h"
#include "features/sampling/ops_windows.h"
#include "graph/sampling.h"
#include "ops/pooling.h"

namespace cnnscope::ops {
namespace {

using build::Expr;

/// Adds the bias, which is operand `place` if there is one.
Expr biased(const Expr& y, Operands in, size_t place) {
  if (place >= in.size()) return y;
  if (in[place].shape() != Shape{y.extent(-1)}) {
    fail("the bias must have one value for each of {} channels, not shape {}", y.extent(-1),
         to_string(in[place].shape()));
  }
  return y + in[place];
}

Expr depthwise_of(const Expr& x, const Expr& kernel, const ConvOptions& options) {
  if (options.groups != 1) fail<UsageError>("each channel is a group already. Leave out groups");
  return build::depthwise_convolution(x, kernel, conv_window(x.shape(), kernel.shape(), options));
}

Expr pointwise_of(const Expr& x, const Expr& kernel) {
  const Shape shape = kernel.shape();
  if (kernel.rank() < 2 || element_count(shape, 0, kernel.rank() - 2) != 1) {
    fail("a pointwise kernel is (in, out) or (1..., in, out), not {}", to_string(shape));
  }
  return build::convolution(x, build::reshape(kernel, {shape.end() - 2, shape.end()}), {});
}

Shape spatial_factors(const Expr& x, const Shape& size) {
  return per_axis(size, x.rank() - 2, "size");
}

/// For upsample, or with `adjoint` for its adjoint, of an array of this shape.
std::vector<AxisMap> upsample_maps(const Shape& shape, const UpsampleOptions& options,
                                   bool adjoint) {
  Shape axes = options.axes;
  if (axes.empty()) {
    if (rank_of(options.size) > spatial_rank(shape)) {
      fail<UsageError>("size has {} numbers, but {} has {} spatial axes. Name others with axes",
                       options.size.size(), to_string(shape), spatial_rank(shape));
    }
    for (int axis = 1; axis <= spatial_rank(shape); ++axis) axes.push_back(axis);
  }
  const Shape factors = per_axis(options.size, rank_of(axes), "size");
  const ResizeMethod method = ResizeMethod::tensorflow(options.interpolation);
  std::vector<AxisMap> maps;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalized_axis(axes[i], rank_of(shape));
    if (std::ranges::count(maps, axis, &AxisMap::axis) > 0) {
      fail<UsageError>("axes names axis {} twice", axis);
    }
    if (adjoint && shape[axis] % factors[i] != 0) {
      fail("an axis of {} is no multiple of {}", shape[axis], factors[i]);
    }
    const int64_t extent = adjoint ? shape[axis] / factors[i] : shape[axis];
    const AxisMap map = build::upsample_map(axis, extent, factors[i], method);
    maps.push_back(adjoint ? map.transposed() : map);
  }
  return maps;
}

Tensor resampled(std::string_view name, const Tensor& x, const UpsampleOptions& options,
                 bool adjoint) {
  return OperatorCall(name, options.threads, {&x}).with(options).result([&](Operands in) {
    return build::resample(in[0], upsample_maps(x.shape(), options, adjoint));
  });
}

Tensor shuffled(std::string_view name, decltype(build::depth_to_space) move, const Tensor& x,
                const Shape& size, ShuffleOrder order, int threads) {
  const bool pytorch = order == ShuffleOrder::pytorch;
  return OperatorCall(name, threads, {&x}).with(size, pytorch).result([&](Operands in) {
    return move(in[0], spatial_factors(in[0], size),
                pytorch ? build::BlockOrder::channel_major : build::BlockOrder::block_major);
  });
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options, const Tensor& bias) {
  OperatorCall call("conv", options.threads, {&x, &kernel}, bias);
  return call.with(options).result([&](Operands in) {
    const Window window = conv_window(x.shape(), kernel.shape(), options);
    return biased(build::convolution(in[0], in[1], window, options.groups), in, 2);
  });
}

Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
                      const Tensor& bias) {
  OperatorCall call("depthwise_conv", options.threads, {&x, &kernel}, bias);
  return call.with(options).result(
      [&](Operands in) { return biased(depthwise_of(in[0], in[1], options), in, 2); });
}

Tensor pointwise_conv(const Tensor& x, const Tensor& kernel, const Tensor& bias, int threads) {
  const OperatorCall call("pointwise_conv", threads, {&x, &kernel}, bias);
  return call.result([&](Operands in) { return biased(pointwise_of(in[0], in[1]), in, 2); });
}

Tensor separable_conv(const Tensor& x, const Tensor& depthwise, const Tensor& pointwise,
                      const ConvOptions& options, const Tensor& bias) {
  OperatorCall call("separable_conv", options.threads, {&x, &depthwise, &pointwise}, bias);
  return call.with(options).result([&](Operands in) {
    return biased(pointwise_of(depthwise_of(in[0], in[1], options), in[2]), in, 3);
  });
}

Tensor max_pool(const Tensor& x, const PoolOptions& options) {
  return OperatorCall("max_pool", options.threads, {&x}).with(options).result([&](Operands in) {
    return build::max_pool(in[0], pool_window(x.shape(), options));
  });
}

Pooled max_pool_with_switches(const Tensor& x, const PoolOptions& options) {
  OperatorCall call("max_pool_with_switches", options.threads, {&x});
  const auto both = std::make_shared<Tensor>(call.with(options).result([&](Operands in) {
    const prim::Switching switching{pool_window(x.shape(), options), x.shape(),
                                    prim::plane_numbering(x.shape())};
    Graph& graph = *in[0].graph;
    const ValueId id =
        graph.add(std::make_shared<prim::MaxPoolSwitches>(switching, true), {in[0].view.value});
    return Expr{&graph, {id, identity_order(x.rank() + 1), x.rank()}};
  }));
  const Shape shape(both->shape().begin() + 1, both->shape().end());
  return {Tensor::borrow(shape, both->data() + both->size() / 2, both),
          Tensor::borrow(shape, both->data(), both, DType::int32)};
}

Tensor average_pool(const Tensor& x, const PoolOptions& options) {
  return OperatorCall("average_pool", options.threads, {&x}).with(options).result([&](Operands in) {
    return build::average_pool(in[0], pool_window(x.shape(), options), options.count_padding);
  });
}

Tensor pixel_unshuffle(const Tensor& x, const Shape& size, ShuffleOrder order, int threads) {
  return shuffled("pixel_unshuffle", build::space_to_depth, x, size, order, threads);
}

Tensor upsample(const Tensor& x, const UpsampleOptions& options) {
  return resampled("upsample", x, options, false);
}

Tensor upsample_adjoint(const Tensor& y, const UpsampleOptions& options) {
  return resampled("upsample_adjoint", y, options, true);
}

Tensor nearest_unpool(const Tensor& x, const Shape& size, int threads) {
  return OperatorCall("nearest_unpool", threads, {&x}).with(size).result([&](Operands in) {
    return build::upsample(in[0], spatial_factors(in[0], size));
  });
}

Tensor bed_of_nails_unpool(const Tensor& x, const Shape& size, int threads) {
  return OperatorCall("bed_of_nails_unpool", threads, {&x}).with(size).result([&](Operands in) {
    return build::bed_of_nails(in[0], spatial_factors(in[0], size));
  });
}

Tensor max_unpool(const Tensor& x, const Tensor& switches, const PoolOptions& options,
                  const Shape& output_shape) {
  OperatorCall call("max_unpool", options.threads, {&x, &switches});
  return call.with(options, output_shape).result([&](Operands in) {
    if (switches.type() != DType::int32) fail<UsageError>("switches must be int32");
    const auto [window, output] = unpooling_growth(x.shape(), options, output_shape);
    return build::max_unpool(in[0], in[1], window, output, build::plane_numbering(output));
  });
}

Tensor average_pool_adjoint(const Tensor& y, const PoolOptions& options,
                            const Shape& output_shape) {
  OperatorCall call("average_pool_adjoint", options.threads, {&y});
  return call.with(options, output_shape).result([&](Operands in) {
    const auto [window, output] = unpooling_growth(y.shape(), options, output_shape);
    std::vector<AxisMap> maps;
    for (int axis = 1; axis <= std::ssize(window); ++axis) {
      maps.push_back(
          average_map(axis, output[axis], window[axis - 1], options.count_padding).transposed());
    }
    return build::resample(in[0], std::move(maps));
  });
}

Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
                      const TransposedSize& size, const Tensor& bias) {
  OperatorCall call("conv_transpose", options.threads, {&x, &kernel}, bias);
  return call.with(options, size.output_shape, size.output_padding).result([&](Operands in) {
    const Window window = transposed_window(x.shape(), kernel.shape(), options, size);
    return biased(build::transposed_convolution(in[0], in[1], window, options.groups), in, 2);
  });
}

Tensor pixel_shuffle(const Tensor& x, const Shape& size, ShuffleOrder order, int threads) {
  return shuffled("pixel_shuffle", build::depth_to_space, x, size, order, threads);
}

}  // namespace cnnscope::ops
