// Operations that join, repeat and rearrange tensors.
#include <algorithm>

#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

Expr squeeze(const Expr& x, Call& call) { return squeezed(x, call.integers("axis", Shape{})); }

Expr transpose(const Expr& x, Call& call) {
  call.ignore("conjugate");
  Axes order = identity_order(x.rank());
  std::reverse(order.begin(), order.end());
  if (call.given("axes")) {
    const Shape axes = call.computed("axes");
    if (std::ssize(sorted_axes(axes, x.rank())) != x.rank()) call.reject("axes");
    for (int i = 0; i < x.rank(); ++i) order[i] = normalized_axis(axes[i], x.rank());
  }
  return build::transpose(x, order);
}

Expr swap_axes(const Expr& x, Call& call) {
  Axes order = identity_order(x.rank());
  std::swap(order[normalized_axis(call.integer("axis1"), x.rank())],
            order[normalized_axis(call.integer("axis2"), x.rank())]);
  return build::transpose(x, order);
}

Expr pad(const Expr& x, Call& call) {
  const Shape amounts = call.computed("pad_width");
  if (amounts.size() != 2 && rank_of(amounts) != 2 * x.rank()) call.reject("pad_width");
  build::Padding padding;
  for (int axis = 0; axis < x.rank(); ++axis) {
    padding.emplace_back(amounts[2 * axis % amounts.size()],
                         amounts[(2 * axis + 1) % amounts.size()]);
  }
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "symmetric"});
  const float value = call.number("constant_values", 0);
  if (mode == "constant") return build::pad(x, padding, value);
  return build::pad(x, padding, mode == "reflect" ? PadMode::reflect : PadMode::symmetric);
}

Expr tile(const Expr& x, Call& call) {
  Shape times = call.computed("repeats");
  if (rank_of(times) > x.rank() || element_count(times) < 1) call.reject("repeats");
  times.insert(times.begin(), x.rank() - times.size(), 1);
  return tiled(x, times);
}

Expr repeat(const Expr& x, Call& call) {
  const int axis = normalized_axis(call.integer("axis"), x.rank());
  return build::resample(x, {repeat_map(axis, x.extent(axis), call.positive("repeats"))});
}

Expr flip(const Expr& x, Call& call) { return flipped(x, call.computed("axis")); }

Expr roll(const Expr& input, Call& call) {
  const Shape axes = call.computed("axis");
  Shape shifts = call.computed("shift");
  if (shifts.size() == 1) shifts.resize(axes.size(), shifts[0]);
  if (shifts.size() != axes.size()) call.reject("shift");
  Expr x = input;
  for (size_t i = 0; i < axes.size(); ++i) x = rolled(x, axes[i], shifts[i]);
  return x;
}

Expr shape_of(const Expr& x, Call& call) {
  call.ignore("out_type");
  const Shape shape = x.shape();
  const std::vector<float> extents(shape.begin(), shape.end());
  return build::constant(call.graph, Tensor({x.rank()}, extents));
}

}  // namespace

std::span<const OperationRow> array_operations() {
  static constexpr OperationRow kRows[] = {
      {"Concatenate tf.concat raw.ConcatV2", "x|xs|values axis",
       [](const Expr&, Call& call) {
         return build::concatenate(call.inputs(), call.one_computed("axis", 0));
       }},
      {"Stack tf.stack raw.Pack", "x|values axis",
       [](const Expr&, Call& call) { return stack(call.inputs(), call.integer("axis", 0)); }},
      {"Reshape tf.reshape raw.Reshape", "x|tensor newshape|shape",
       [](const Expr& x, Call& call) { return build::reshape(x, call.computed("newshape")); }},
      {"ExpandDims tf.expand_dims raw.ExpandDims", "x|input axis|dim",
       [](const Expr& x, Call& call) { return expand_dims(x, call.one_computed("axis")); }},
      {"Squeeze tf.squeeze raw.Squeeze", "x|input axis|squeeze_dims", squeeze},
      {"Transpose tf.transpose raw.Transpose", "x|a axes|perm", transpose},
      {"Swapaxes", "x axis1 axis2", swap_axes},
      {"Moveaxis", "x source destination",
       [](const Expr& x, Call& call) {
         return build::move_axis(x, call.integer("source"), call.integer("destination"));
       }},
      {"BroadcastTo tf.broadcast_to raw.BroadcastTo", "x|input shape",
       [](const Expr& x, Call& call) { return build::broadcast_to(x, call.computed("shape")); }},
      {"Pad tf.pad raw.Pad raw.PadV2 raw.MirrorPad", "x|tensor pad_width|paddings constant_values",
       pad},
      {"Tile tf.tile raw.Tile", "x|input repeats|multiples", tile},
      {"Repeat tf.repeat", "x|input repeats axis", repeat},
      {"Flip tf.reverse raw.ReverseV2", "x|tensor axis", flip},
      {"Roll tf.roll raw.Roll", "x|input shift axis", roll},
      {"tf.shape raw.Shape", "x|input", shape_of},
      {"tf.convert_to_tensor", "x|value",
       [](const Expr&, Call& call) {
         call.ignore("dtype dtype_hint");
         return call.tensor("x");
       }},
  };
  return kRows;
}

}  // namespace cnnscope::keras
