#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

/// What tensors between square brackets pick.
struct Picks {
  /// The indexed axes, and the positions along each.
  Axes axes;
  std::vector<Expr> positions;
  /// What the positions broadcast to.
  Shape shape;

  /// The result has that shape in the indexed axes' place if they are neighbours, and else first.
  int place() const { return axes.back() - axes[0] < std::ssize(axes) ? axes[0] : 0; }

  /// The order of `rank` axes that puts some of them first.
  static Axes to_front(const Axes& moved, int rank) {
    Axes order = moved;
    for (const int axis : other_axes(moved, rank)) order.push_back(axis);
    return order;
  }
  Axes result_order(int rank) const {
    return to_front(axes_from(place(), place() + rank_of(shape)), rank);
  }

  Expr coordinates() const {
    std::vector<Expr> parts;
    for (const Expr& part : positions) parts.push_back(build::broadcast_to(part, shape));
    return stack(parts, -1);
  }
};

/// The coordinates of a known mask's true values, one list for each of its axes.
std::vector<Expr> true_positions(const Expr& mask) {
  if (!mask.is_constant() || element_count(mask.shape()) > limits::kSpatialExtent) {
    fail<Unsupported>("picks by a mask, so its result's size is known only as the model runs");
  }
  const Tensor values = mask.values();
  Shape found;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (values.data()[i] != 0) found.push_back(i);
  }
  std::vector<Expr> lists;
  lists.reserve(mask.rank());
  const Shape strides = strides_of(mask.shape());
  for (int axis = 0; axis < mask.rank(); ++axis) {
    lists.push_back(tabulated(*mask.graph, {std::ssize(found)},
                              [found, stride = strides[axis], extent = mask.extent(axis)](
                                  int64_t i) { return found[i] / stride % extent; }));
  }
  return lists;
}

Picks picks_of(Call& call, const Expr& x) {
  Picks picks;
  int axis = 0;
  for (const Argument& item : call.find("indices").items) {
    if (item.kind == Argument::Kind::none) {
      ++axis;
      continue;
    }
    const Expr index = call.tensor(item);
    for (const Expr& list :
         call.type(item) == ElementType::boolean ? true_positions(index) : std::vector{index}) {
      picks.axes.push_back(normalized_axis(axis++, x.rank()));
      picks.positions.push_back(list);
      picks.shape = broadcast_shapes(picks.shape, list.shape());
    }
  }
  if (picks.axes.empty()) fail("has no indices");
  return picks;
}

/// Whether the nth list varies only along the nth axis, as decomposed resizings and paddings do.
bool is_separable(const Picks& picks) {
  const int count = static_cast<int>(picks.axes.size());
  if (rank_of(picks.shape) != count || picks.place() != picks.axes[0] ||
      picks.axes.back() - picks.axes[0] >= count)
    return false;
  for (int i = 0; i < count; ++i) {
    const Expr& list = picks.positions[i];
    if (list.rank() < count - i || element_count(list.shape()) != picks.shape[i] ||
        list.extent(i - count) != picks.shape[i])
      return false;
  }
  return true;
}

Results index(Call& call) {
  Expr x = call.self();
  const Picks picks = picks_of(call, x);
  if (picks.axes.size() == 1) return build::take(x, picks.positions[0], picks.axes[0]);
  if (is_separable(picks)) {
    for (size_t i = 0; i < picks.axes.size(); ++i) {
      x = build::take(x, build::reshape(picks.positions[i], {-1}), picks.axes[i]);
    }
    return x;
  }
  const Expr y = build::gather_nd(build::transpose(x, Picks::to_front(picks.axes, x.rank())),
                                  picks.coordinates());
  return build::transpose(y, inverse_order(picks.result_order(y.rank())));
}

Results index_put(Call& call) {
  const Expr x = call.self();
  const Expr values = converted(call, "values");
  const bool adds = call.flag("accumulate");
  const std::vector<Argument>& items = call.find("indices").items;
  const auto is_given = [](const Argument& item) { return item.kind != Argument::Kind::none; };
  const auto first = std::ranges::find_if(items, is_given);
  if (std::ranges::count_if(items, is_given) == 1 && call.type(*first) == ElementType::boolean &&
      element_count(values.shape()) == 1) {
    Shape shape = call.tensor(*first).shape();
    shape.resize(std::max<int64_t>(x.rank() - (first - items.begin()), 0), 1);
    const Expr value = build::reshape(values, {});
    return build::where(build::reshape(call.tensor(*first), shape), adds ? x + value : value, x);
  }
  const Picks picks = picks_of(call, x);
  Shape shape = permuted(x.shape(), other_axes(picks.axes, x.rank()));
  shape.insert(shape.begin() + picks.place(), picks.shape.begin(), picks.shape.end());
  Shape given = values.shape();
  while (given.size() > shape.size() && given[0] == 1) given.erase(given.begin());
  const Expr updates = build::broadcast_to(build::reshape(values, given), shape);
  const Axes order = Picks::to_front(picks.axes, x.rank());
  const Expr y = build::scatter_nd(build::transpose(x, order), picks.coordinates(),
                                   build::transpose(updates, picks.result_order(updates.rank())),
                                   adds ? std::optional(BinaryOp::add) : std::nullopt);
  return build::transpose(y, inverse_order(order));
}

Results index_select(Call& call) {
  const Expr x = call.self();
  return build::take(x, build::reshape(call.tensor("index"), {-1}), call.integer("dim"));
}

Results embedding(Call& call) {
  call.ignore("padding_idx scale_grad_by_freq sparse");
  const Expr table = call.tensor("weight");
  return build::take(table, call.tensor("indices"), 0);
}

Results gather(Call& call) {
  const Expr x = call.self();
  return build::gather_elements(x, call.tensor("index"), call.integer("dim"));
}

Results take_along_dim(Call& call) {
  const Expr x = call.self();
  return build::take_along_axis(x, call.tensor("indices"), call.integer("dim"));
}

Results scatter(Call& call) {
  const Expr x = call.self();
  const Expr indices = call.tensor("index");
  Expr updates = converted(call, call.which("src value"));
  if (updates.rank() > 0) updates = block_at(updates, Shape(indices.rank(), 0), indices.shape());
  std::optional<BinaryOp> combine;
  if (call.node.name == "scatter_add" || call.has("reduce")) {
    combine = call.choice("reduce", "add multiply") == 0 ? BinaryOp::add : BinaryOp::multiply;
  }
  return build::scatter_elements(x, indices, updates, call.integer("dim"), combine);
}

Results one_hot(Call& call) {
  const int64_t classes = call.integer("num_classes", -1);
  if (classes < 0) fail<Unsupported>("counts its classes only as the model runs");
  return build::binary(BinaryOp::equal, expand_dims(call.self(), -1),
                       build::counting(call.graph, classes));
}

Results top_k(Call& call) {
  call.ignore("sorted stable");
  const Expr x = call.self();
  const int axis = call.axis(x.rank(), -1);
  const bool largest = call.has("k") ? call.flag("largest", true) : call.flag("descending");
  const Expr indices = build::top_k_indices(x, call.integer("k", x.extent(axis)), axis, largest);
  if (call.node.name == "argsort") return indices;
  return {build::take_along_axis(x, indices, axis), indices};
}

constexpr Operator kIndexingOperators[] = {
    {"embedding", embedding},         {"gather", gather},
    {"index _unsafe_index", index},   {"index_put _unsafe_index_put", index_put},
    {"index_select", index_select},   {"one_hot", one_hot},
    {"scatter scatter_add", scatter}, {"take_along_dim", take_along_dim},
    {"topk sort argsort", top_k},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace cnnscope::pt2
