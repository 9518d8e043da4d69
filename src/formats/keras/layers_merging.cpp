#include <algorithm>

#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

/// Keras gives an input with fewer axes new ones after the batch axis, where NumPy puts them first.
Expr merged(BinaryOp op, std::vector<Expr> inputs) {
  int rank = 0;
  for (const Expr& x : inputs) rank = std::max(rank, x.rank());
  for (Expr& x : inputs) {
    while (x.rank() > 0 && x.rank() < rank) x = expand_dims(x, 1);
  }
  Expr result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = build::binary(op, result, inputs[i]);
  return result;
}

std::vector<Expr> two_inputs(Call& call) {
  std::vector<Expr> inputs = call.inputs();
  if (inputs.size() != 2) fail("takes 2 inputs, not {}", inputs.size());
  return inputs;
}

template <BinaryOp op>
Forward read_merge(Setup& /*layer*/) {
  return [](const Expr&, Call& call) {
    return merged(op, op == BinaryOp::subtract ? two_inputs(call) : call.inputs());
  };
}

Forward read_average(Setup& /*layer*/) {
  return [](const Expr&, Call& call) {
    const std::vector<Expr> inputs = call.inputs();
    return merged(BinaryOp::add, inputs) / static_cast<float>(inputs.size());
  };
}

Forward read_concatenate(Setup& layer) {
  return [axis = layer.integer("axis", -1)](const Expr&, Call& call) {
    return build::concatenate(call.inputs(), axis);
  };
}

Forward read_dot(Setup& layer) {
  Shape axes = layer.integers("axes");
  if (axes.size() == 1) axes.push_back(axes[0]);
  if (axes.size() != 2) layer.reject("axes");
  const bool normalize = layer.flag("normalize", false);
  const float floor = layer.dialect.major < 3 ? 1e-12F : 1e-14F;
  return [=](const Expr&, Call& call) {
    std::vector<Expr> inputs = two_inputs(call);
    std::string labels[2];
    std::string kept = "n";
    for (int i = 0; i < 2; ++i) {
      const int summed = normalized_axis(axes[i], inputs[i].rank());
      if (summed == 0) fail("cannot sum over the batch axis");
      if (normalize) inputs[i] = l2_normalize(inputs[i], {summed}, floor);
      labels[i] += 'n';
      for (int axis = 1; axis < inputs[i].rank(); ++axis) {
        labels[i] += axis == summed ? 'z' : static_cast<char>((i == 0 ? 'a' : 'A') + axis);
        if (axis != summed) kept += labels[i].back();
      }
    }
    const Expr y =
        einsum(fmt::format("{},{}->{}", labels[0], labels[1], kept), inputs[0], inputs[1]);
    return y.rank() == 1 ? expand_dims(y, 1) : y;
  };
}

/// From keras.applications' InceptionResNetV2.
Forward read_scaled_sum(Setup& layer) {
  return [scale = layer.number("scale")](const Expr&, Call& call) {
    const std::vector<Expr> inputs = two_inputs(call);
    return inputs[0] + inputs[1] * scale;
  };
}

}  // namespace

std::span<const LayerRow> merging_layers() {
  static constexpr LayerRow kRows[] = {
      {"Add", "", read_merge<BinaryOp::add>},
      {"Subtract", "", read_merge<BinaryOp::subtract>},
      {"Multiply", "", read_merge<BinaryOp::multiply>},
      {"Maximum", "", read_merge<BinaryOp::maximum>},
      {"Minimum", "", read_merge<BinaryOp::minimum>},
      {"Average", "", read_average},
      {"Concatenate", "axis", read_concatenate},
      {"Dot", "axes normalize", read_dot},
      {"CustomScaleLayer", "scale", read_scaled_sum},
  };
  return kRows;
}

}  // namespace cnnscope::keras
