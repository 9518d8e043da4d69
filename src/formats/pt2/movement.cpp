#include <algorithm>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

Results cat(Call& call) {
  std::vector<Expr> parts = call.tensors("tensors");
  // An empty vector may be joined to anything.
  if (std::ranges::any_of(parts,
                          [](const Expr& part) { return element_count(part.shape()) > 0; })) {
    std::erase_if(parts, [](const Expr& part) { return element_count(part.shape()) == 0; });
  }
  return build::concatenate(parts, call.integer("dim", 0));
}

Results stacked(Call& call) { return stack(call.tensors("tensors"), call.integer("dim", 0)); }

Results repeat(Call& call) {
  const Expr x = call.self();
  Shape times = call.integers(call.which("repeats dims"));
  Shape shape = x.shape();
  const size_t rank = std::max(times.size(), shape.size());
  times.insert(times.begin(), rank - times.size(), 1);
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return tiled(build::reshape(x, shape), times);
}

Results repeat_interleave(Call& call) {
  call.ignore("output_size");
  const Expr x = call.has("dim") ? call.self() : build::reshape(call.self(), {-1});
  const int axis = call.axis(x.rank(), 0);
  return build::resample(x, {repeat_map(axis, x.extent(axis), call.integer("repeats"))});
}

Results flip(Call& call) { return flipped(call.self(), call.integers("dims")); }

Results roll(Call& call) {
  const Expr x = call.self();
  const Shape axes = call.integers("dims");
  const Shape shifts = call.per_axis("shifts", std::max(rank_of(axes), 1));
  if (axes.empty()) return build::reshape(rolled(build::reshape(x, {-1}), 0, shifts[0]), x.shape());
  Expr y = x;
  for (size_t i = 0; i < axes.size(); ++i) y = rolled(y, axes[i], shifts[i]);
  return y;
}

Results rot90(Call& call) {
  Expr x = call.self();
  const Axes axes =
      distinct_axes(call.has("dims") ? call.per_axis("dims", 2) : Shape{0, 1}, x.rank());
  Axes order = identity_order(x.rank());
  std::swap(order[axes[0]], order[axes[1]]);
  for (int64_t turn = 0; turn < (call.integer("k", 1) % 4 + 4) % 4; ++turn) {
    x = build::transpose(flipped(x, {axes[1]}), order);
  }
  return x;
}

Results broadcast_together(const std::vector<Expr>& parts) {
  Shape shape;
  for (const Expr& part : parts) shape = broadcast_shapes(shape, part.shape());
  Results results;
  for (const Expr& part : parts) results.emplace_back(build::broadcast_to(part, shape));
  return results;
}

Results broadcast_tensors(Call& call) { return broadcast_together(call.tensors("tensors")); }

Results meshgrid(Call& call) {
  std::vector<Expr> parts = call.tensors("tensors");
  const bool swaps = call.choice("indexing", "ij xy") == 1 && parts.size() > 1;
  for (int i = 0; i < std::ssize(parts); ++i) {
    parts[i] =
        build::along_axis(parts[i], swaps && i < 2 ? 1 - i : i, static_cast<int>(parts.size()));
  }
  return broadcast_together(parts);
}

template <Value (*view_of)(Call&)>
Results scatter_view(Call& call) {
  const Value view = view_of(call);
  return view.written(call.self(), build::broadcast_to(converted(call, "src"), view.expr.shape()));
}

template <bool upper>
Results triangle_of(Call& call) {
  return triangle(call.self(), build::scalar(call.graph, call.real("diagonal", 0)), upper);
}

constexpr Operator kMovementOperators[] = {
    {"broadcast_tensors", broadcast_tensors},
    {"cat concat concatenate", cat},
    {"flip", flip},
    {"meshgrid", meshgrid},
    {"repeat tile", repeat},
    {"repeat_interleave", repeat_interleave},
    {"roll", roll},
    {"rot90", rot90},
    {"select_scatter", scatter_view<selected>},
    {"slice_scatter", scatter_view<sliced>},
    {"stack", stacked},
    {"tril", triangle_of<false>},
    {"triu", triangle_of<true>},
};

}  // namespace

std::span<const Operator> movement_operators() { return kMovementOperators; }

}  // namespace cnnscope::pt2
