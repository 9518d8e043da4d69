#include "ops/primitive.h"

#include "core/shape.h"
#include "ops/strided.h"

namespace cnnscope {

Tensor evaluate(const Primitive& primitive, std::span<const Tensor> inputs) {
  Site site;
  for (const Tensor& input : inputs) site.inputs.push_back(input.shape());
  site.output = primitive.output_shape(site.inputs);
  if (primitive.is_view()) return inputs[0].reshaped(site.output);
  Tensor output(site.output, primitive.output_type());
  if (output.size() == 0) return output;
  const std::vector<ConstantPtr> no_constants(inputs.size());
  const kernels::Stage store{.target = output.data()};
  primitive.prepare(site, no_constants, Usage::once)(inputs, {&store, 1}, output);
  return output;
}

Tensor transposed(const Tensor& tensor, const Axes& order) {
  const Shape shape = permuted(tensor.shape(), order);
  if (prim::keeps_memory_order(tensor.shape(), order)) return tensor.reshaped(shape);
  Tensor output(shape, tensor.type());
  prim::StridedCopy(shape, permuted(strides_of(tensor.shape()), order), strides_of(shape))(
      tensor.data(), output.data());
  return output;
}

}  // namespace cnnscope
