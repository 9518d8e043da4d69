#include "ops/convolution_method.h"

#include <fmt/core.h>

#include "kernels/channelwise.h"
#include "kernels/dense.h"

namespace cnnscope::prim {

PreparedConvolution::PreparedConvolution(kernels::Convolution convolution,
                                         kernels::WeightView weights, ConstantPtr owner,
                                         Usage usage)
    : convolution_(std::move(convolution)),
      weights_(std::move(weights)),
      owner_(std::move(owner)),
      method_(choose()) {
  if (usage == Usage::once) {
    packed_ = pack();
    return;
  }
  const kernels::VectorShape vectors = kernels::vector_shape();
  const std::string layout =
      fmt::format("{} {} {} {}", static_cast<int>(method_), vectors.lanes, to_string(weights_.taps),
                  to_string({convolution_.groups, convolution_.inputs, weights_.input_stride,
                             weights_.output_stride}));
  packed_ = owner_->derived(layout, [this] { return pack(); });
}

PreparedConvolution::Method PreparedConvolution::choose() const {
  const kernels::Convolution& c = convolution_;
  if (c.groups > 1 && c.inputs == 1 && c.outputs == 1) return Method::depthwise;
  const bool contiguous = weights_.input_stride == 1 || weights_.output_stride == 1;
  if (c.groups == 1 && c.grid.positions() <= 2 && c.grid.is_pointwise() && contiguous) {
    return Method::unpacked;
  }
  return Method::direct;
}

Tensor PreparedConvolution::pack() const {
  switch (method_) {
    case Method::direct:
      return kernels::pack_panels(convolution_, weights_);
    case Method::depthwise:
      return kernels::pack_depthwise(convolution_, weights_);
    case Method::unpacked:
      break;
  }
  return {};
}

void PreparedConvolution::run(const float* input, kernels::Epilogue epilogue) const {
  switch (method_) {
    case Method::direct:
      return kernels::convolve(convolution_, input, packed_.data(), epilogue);
    case Method::depthwise:
      return kernels::convolve_depthwise(convolution_, input, packed_.data(), epilogue);
    case Method::unpacked:
      return kernels::multiply_unpacked(convolution_, input, weights_, epilogue);
  }
}

}  // namespace cnnscope::prim
