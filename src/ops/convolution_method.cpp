#include "ops/convolution_method.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/shape.h"
#include "kernels/channelwise.h"
#include "kernels/dense.h"
#include "kernels/narrow.h"
#include "kernels/sparse.h"
#include "kernels/winograd.h"

namespace cnnscope::prim {
namespace {

using Method = ConvolutionMethod;

/// The side of the method's output tiles, or 0.
int winograd_side(Method method) {
  return method == Method::winograd2 ? 2 : method == Method::winograd4 ? 4 : 0;
}

// The cost model counts one core's cycles. Its figures are for one vector unless they say
// otherwise.
constexpr double kMultiplyAddCycles = 0.5;
/// For one float of weights from main memory, which overlaps with the arithmetic.
constexpr double kFetchCycles = 1.0;
constexpr double kPackCycles = 6;
constexpr double kLaneSumCycles = 3;
/// For each point of a Winograd tile, with its loads and stores.
constexpr double kTransformCycles = 3.5;

double estimated_cycles(Method method, const kernels::Convolution& c, Usage usage) {
  const int64_t lanes = kernels::vector_shape().lanes;
  const double once = usage == Usage::once ? 1 : 0;
  const auto output_vectors = static_cast<double>(c.groups * ceil_div(c.outputs, lanes));
  const auto product = [&](int64_t rows, double vectors, double fetched) {
    const int64_t computed = std::max<int64_t>(round_up(rows, 2), kernels::kShortTileRows);
    // A tile of one vector has too few sums to hide the latency.
    const double stall = c.outputs <= lanes ? 1.4 : 1;
    return std::max(computed * vectors * kMultiplyAddCycles * stall,
                    fetched * lanes * kFetchCycles);
  };
  const double weights = c.depth() * output_vectors;
  const double packing = once * weights * (kPackCycles + lanes * kFetchCycles);
  switch (method) {
    case Method::direct:
      return product(c.grid.positions(), weights, (1 - once) * weights) + packing;
    case Method::depthwise:
      return 0;
    case Method::narrow:
      return c.grid.positions() * c.outputs *
             (c.grid.taps() * (ceil_div(c.inputs, lanes) + 1) * kMultiplyAddCycles +
              kLaneSumCycles);
    case Method::unpacked:
      // Each weight is loaded for one multiplication, and further rows find few in the cache.
      return c.grid.positions() * weights * lanes * kFetchCycles *
             (c.grid.positions() > 1 ? 0.75 : 0);
    case Method::winograd2:
    case Method::winograd4:
      break;
  }
  const int side = winograd_side(method);
  const int points = (side + 2) * (side + 2);
  const int64_t tiles = kernels::winograd_tiles(c.grid, side);
  const double transformed = weights / 9 * points;
  const double input_vectors = c.grid.axes[0].taps() * ceil_div(c.inputs, lanes);
  return product(tiles, transformed, (1 - once) * transformed) + packing +
         (tiles * points * (input_vectors + output_vectors) + once * transformed) *
             kTransformCycles;
}

std::vector<Method> applicable_methods(const kernels::Convolution& c,
                                       const kernels::WeightView& weights) {
  std::vector<Method> methods = {Method::direct};
  if (kernels::depthwise_applies(c)) methods.push_back(Method::depthwise);
  if (c.groups == 1 && c.grid.is_pointwise() &&
      (weights.input_stride == 1 || weights.output_stride == 1)) {
    methods.push_back(Method::unpacked);
  }
  if (c.groups == 1 && c.outputs <= kernels::kMostNarrowOutputs) methods.push_back(Method::narrow);
  if (kernels::winograd_applies(c)) {
    methods.insert(methods.end(), {Method::winograd2, Method::winograd4});
  }
  return methods;
}

Method choose_method(const kernels::Convolution& c, const kernels::WeightView& weights, Usage usage,
                     std::optional<Method> preferred) {
  return std::ranges::min(applicable_methods(c, weights), {}, [&](Method method) {
    return method == preferred ? -1 : estimated_cycles(method, c, usage);
  });
}

}  // namespace

PreparedConvolution::PreparedConvolution(kernels::Convolution convolution,
                                         kernels::WeightView weights, ConstantPtr owner,
                                         Usage usage, std::optional<Method> method)
    : convolution_(std::move(convolution)),
      weights_(std::move(weights)),
      owner_(std::move(owner)),
      method_(choose_method(convolution_, weights_, usage, method)) {
  if (!weights_.data) return;
  if (usage == Usage::once) {
    packed_ = pack_for_one_run(weights_);
    return;
  }
  const std::string layout =
      fmt::format("{} {} {} {}", static_cast<int>(method_), kernels::vector_shape().lanes,
                  to_string(weights_.taps),
                  to_string({convolution_.groups, convolution_.inputs, weights_.input_stride,
                             weights_.output_stride}));
  packed_ = owner_->derived(layout, [this] { return pack(weights_); });
}

Tensor PreparedConvolution::pack(const kernels::WeightView& weights) const {
  switch (method_) {
    case Method::direct:
      return kernels::pack_panels(convolution_, weights);
    case Method::depthwise:
      return kernels::pack_depthwise(convolution_, weights);
    case Method::narrow:
      return kernels::pack_narrow(convolution_, weights);
    case Method::winograd2:
    case Method::winograd4:
      return kernels::pack_winograd(convolution_, weights, winograd_side(method_));
    case Method::unpacked:
      break;
  }
  return {};
}

Tensor PreparedConvolution::pack_for_one_run(const kernels::WeightView& weights) const {
  // Winograd's weights are large, so they are made as they are needed.
  return winograd_side(method_) == 0 ? pack(weights) : Tensor();
}

void PreparedConvolution::run(const float* input, kernels::Epilogue epilogue) const {
  run(convolution_, input, weights_, packed_.data(), epilogue);
}

void PreparedConvolution::run_with(const float* weights, const float* input,
                                   kernels::Epilogue epilogue) const {
  kernels::WeightView view = weights_;
  view.data = reinterpret_cast<const std::byte*>(weights);
  run(convolution_, input, view, pack_for_one_run(view).data(), epilogue);
}

void PreparedConvolution::run_part(kernels::Grid part, const float* input,
                                   kernels::Epilogue epilogue) const {
  run({std::move(part), convolution_.groups, convolution_.inputs, convolution_.outputs}, input,
      weights_, packed_.data(), epilogue);
}

bool PreparedConvolution::has_parts() const { return winograd_side(method_) == 0; }

void PreparedConvolution::run(const kernels::Convolution& c, const float* input,
                              const kernels::WeightView& weights, const float* packed,
                              kernels::Epilogue epilogue) const {
  switch (method_) {
    case Method::direct:
      if (kernels::sparse_pays(c, input) && kernels::convolve_sparse(c, input, packed, epilogue)) {
        return;
      }
      return kernels::convolve(c, input, packed, epilogue);
    case Method::depthwise:
      return kernels::convolve_depthwise(c, input, packed, epilogue);
    case Method::narrow:
      return kernels::convolve_narrow(c, input, packed, epilogue);
    case Method::unpacked:
      return kernels::multiply_unpacked(c, input, weights, epilogue);
    case Method::winograd2:
    case Method::winograd4:
      if (!kernels::convolve_winograd(c, winograd_side(method_), input, weights, packed,
                                      epilogue)) {
        PreparedConvolution(c, weights, owner_, Usage::once, Method::direct).run(input, epilogue);
      }
  }
}

}  // namespace cnnscope::prim
