#include <algorithm>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Results slice(Call& call) {
  const Value& x = call.value(0);
  const Integers starts = call.list("starts", 1).value_or(Integers());
  const Integers ends = call.list("ends", 2).value_or(Integers());
  const auto listed = call.list("axes", 3);
  const Axes axes = listed ? distinct_axes(*listed, x.expr.rank())
                           : identity_order(static_cast<int>(starts.size()));
  const Integers steps = call.list("steps", 4).value_or(Integers(starts.size(), 1));
  check_length("ends", ends.size(), starts.size());
  check_length("axes", axes.size(), starts.size());
  check_length("steps", steps.size(), starts.size());
  return moved(x, [&](Expr part) {
    for (size_t i = 0; i < axes.size(); ++i) {
      // Unlike Python, a backward slice that starts before the axis takes its first value.
      const int64_t extent = part.extent(axes[i]);
      const int64_t step = std::clamp(steps[i], -extent - 1, extent + 1);
      part = build::slice_range(part, axes[i], std::clamp(starts[i], -extent, extent),
                                std::clamp(ends[i], -extent - 1, extent), step);
    }
    return part;
  });
}

template <Expr (*pick)(const Call&, const Expr& x, const Expr& indices)>
Results gather(Call& call) {
  const Expr indices = call.setting(1).floats();
  return moved(call.value(0), [&](const Expr& x) { return pick(call, x, indices); });
}

Expr pick_slices(const Call& call, const Expr& x, const Expr& indices) {
  return build::take(x, indices, call.integer("axis", 0));
}

Expr pick_elements(const Call& call, const Expr& x, const Expr& indices) {
  return build::gather_elements(x, indices, call.integer("axis", 0));
}

Expr pick_coordinates(const Call& call, const Expr& x, const Expr& indices) {
  return build::gather_nd(x, indices, call.integer("batch_dims", 0));
}

template <bool by_coordinates>
Results scatter(Call& call) {
  using enum BinaryOp;
  const auto op = call.choice<std::optional<BinaryOp>>("reduction", {{"none", std::nullopt},
                                                                     {"add", add},
                                                                     {"mean", add},
                                                                     {"mul", multiply},
                                                                     {"max", maximum},
                                                                     {"min", minimum}});
  const Expr indices = call.setting(1).floats();
  const auto scattered = [&](const Expr& x, const Expr& updates) {
    return by_coordinates
               ? build::scatter_nd(x, indices, updates, op)
               : build::scatter_elements(x, indices, updates, call.integer("axis", 0), op);
  };
  const Expr x = call.input(0);
  const Value y(scattered(x, call.input(2)), call.setting(0).type);
  if (call.attribute<std::string_view>("reduction", "") != "mean") return y;
  return combined(divide, y,
                  scattered(filled(call.graph, x.shape(), 1), build::scalar(call.graph, 1)));
}

/// Without "sorted" any order will do, and so this one does.
Results top_k(Call& call) {
  const Expr x = call.input(0);
  const int axis = call.axis(-1, x.rank());
  const int64_t k = call.has_input(1) ? call.integer_input(1) : call.attribute<int64_t>("k");
  const Expr indices = build::top_k_indices(x, k, axis, call.flag("largest", true));
  return {build::take_along_axis(x, indices, axis), Value(indices, ElementType::int64)};
}

Results grid_sample(Call& call) {
  using enum build::GridSampling::Outside;
  const build::GridSampling sampling{
      call.choice<Filter>("mode", {{"linear", Filter::linear},
                                   {"bilinear", Filter::linear},
                                   {"nearest", Filter::nearest},
                                   {"cubic", Filter::cubic},
                                   {"bicubic", Filter::cubic}}),
      call.choice<build::GridSampling::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      call.flag("align_corners")};
  if (call.setting(0).is_integer()) fail<Unsupported>("samples integers, which is not supported");
  const Expr x = build::move_axis(call.input(0), 1, -1);
  return build::move_axis(build::grid_sample(x, call.input(1), sampling), -1, 1);
}

Results sampling_grid(Call& call) {
  return affine_grid(call.input(0), call.setting(1).integers(), call.flag("align_corners"));
}

Results one_hot(Call& call) {
  const int64_t depth = call.integer_input(1);
  Shape shape = call.setting(0).expr.shape();
  const int axis = call.axis(-1, rank_of(shape) + 1);
  shape.insert(shape.begin() + axis, 1);
  const Expr index = build::unary(build::reshape(call.input(0), shape), {UnaryOp::truncate});
  const Expr position = build::along_axis(counting(call.graph, depth), axis, rank_of(shape));
  const Expr hot = build::binary(BinaryOp::equal, index, position) +
                   build::binary(BinaryOp::equal, index, position - static_cast<float>(depth));
  const Expr values = call.setting(2).floats();
  return Value(build::where(hot, build::slice(values, 0, 1, 1), build::slice(values, 0, 0, 1)),
               call.setting(2).type);
}

constexpr Operator kIndexingOperators[] = {
    {"AffineGrid", sampling_grid, "align_corners"},
    {"Gather", gather<pick_slices>, "axis"},
    {"GatherElements", gather<pick_elements>, "axis"},
    {"GatherND", gather<pick_coordinates>, "batch_dims"},
    {"GridSample", grid_sample, "align_corners mode padding_mode"},
    {"OneHot", one_hot, "axis"},
    {"Scatter", scatter<false>, "axis"},
    {"ScatterElements", scatter<false>, "axis reduction"},
    {"ScatterND", scatter<true>, "reduction"},
    {"Slice", slice, "axes ends starts"},
    {"TopK", top_k, "axis k largest sorted"},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace cnnscope::onnx
