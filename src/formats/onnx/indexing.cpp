#include <algorithm>
#include <numeric>

#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

int64_t checked_index(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent) fail("index {} is outside an axis of {}", index, extent);
  return index < 0 ? index + extent : index;
}

/// The positions along one axis, in the order given.
Expr taken(const Expr& x, int axis, const Integers& positions) {
  const int64_t extent = x.extent(axis);
  if (positions.empty()) return build::slice(x, axis, 0, 0);
  if (positions.size() == 1) return build::slice(x, axis, checked_index(positions[0], extent), 1);
  return build::resample(x, {gather_map(axis, extent, positions)});
}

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

Results gather(Call& call) {
  const Value& x = call.value(0);
  const int axis = call.axis(0, x.expr.rank());
  const Integers positions = call.setting(1).integers();
  const Shape picked = call.setting(1).expr.shape();
  Shape shape = x.expr.shape();
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  return moved(x, [&](const Expr& values) {
    const Expr y = taken(values, axis, positions);
    return y.shape() == shape ? y : build::reshape(y, shape);
  });
}

/// What indices name, with the data seen as `blocks` matrices of `count` rows, all picked alike.
struct Rows {
  Integers picked;
  int64_t count = 0;
  int64_t width = 1;
  /// The shape of the values picked.
  Shape shape;
  int64_t blocks = 1;

  Expr of(const Expr& data) const { return build::reshape(data, {blocks, count, width}); }

  /// Turns the data's leading axes into blocks for as long as the picks repeat along them. Writing
  /// to `y[..., 0:2]` is exported with an index for every value, and this leaves two.
  void split_into_blocks(const Shape& data) {
    for (const int64_t extent : data) {
      if (picked.empty() || extent == 0 || count % extent != 0 || std::ssize(picked) % extent != 0)
        return;
      const int64_t period = std::ssize(picked) / extent;
      const auto repeats = [&](int64_t row, int64_t next) { return next == row + count / extent; };
      if (!std::equal(picked.begin(), picked.end() - period, picked.begin() + period, repeats))
        return;
      picked.resize(period);
      count /= extent;
      blocks *= extent;
    }
  }
};

/// Each index replaces one coordinate of its own position.
Rows rows_by_element(const Call& call) {
  const Shape data = call.setting(0).expr.shape();
  const int axis = call.axis(0, rank_of(data));
  Rows rows{call.setting(1).integers(), element_count(data), 1, call.setting(1).expr.shape()};
  check_length("the indices' shape", rows.shape.size(), data.size());
  for (int i = 0; i < rank_of(data); ++i) {
    if (i != axis && rows.shape[i] > data[i])
      fail("indices of shape {} reach past {}", to_string(rows.shape), to_string(data));
  }
  Shape strides = strides_of(data);
  const int64_t stride = std::exchange(strides[axis], 0);
  for (int64_t i = 0; i < std::ssize(rows.picked); ++i) {
    rows.picked[i] =
        offset_of(i, rows.shape, strides) + checked_index(rows.picked[i], data[axis]) * stride;
  }
  return rows;
}

/// The last axis of the indices holds coordinates on the data's leading axes, after any batch axes.
Rows rows_by_coordinates(const Call& call) {
  const Shape data = call.setting(0).expr.shape();
  const Integers coordinates = call.setting(1).integers();
  Shape shape = call.setting(1).expr.shape();
  const int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= rank_of(shape) || shape.back() < 1 ||
      batch_axes + shape.back() > rank_of(data) ||
      !std::equal(shape.begin(), shape.begin() + batch_axes, data.begin())) {
    fail("indices of shape {} do not suit data of shape {}", to_string(shape), to_string(data));
  }
  const int first = static_cast<int>(batch_axes);
  const int end = first + static_cast<int>(shape.back());
  shape.pop_back();
  Rows rows{Integers(element_count(shape)), element_count(data, 0, end),
            element_count(data, end, rank_of(data)), shape};
  const int64_t per_batch = element_count(shape, first, rank_of(shape));
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < std::ssize(rows.picked); ++i) {
    int64_t row = i / per_batch;
    for (int axis = first; axis < end; ++axis)
      row = row * data[axis] + checked_index(*coordinate++, data[axis]);
    rows.picked[i] = row;
  }
  rows.shape.insert(rows.shape.end(), data.begin() + end, data.end());
  return rows;
}

template <Rows (*find_rows)(const Call&)>
Results gather_rows(Call& call) {
  Rows rows = find_rows(call);
  rows.split_into_blocks(call.setting(0).expr.shape());
  return moved(call.value(0), [&](const Expr& x) {
    return build::reshape(taken(rows.of(x), 1, rows.picked), rows.shape);
  });
}

/// With known indices, scattering is a gather from the data followed by the updates.
Expr overwritten(const Expr& x, const Expr& updates, const Rows& rows,
                 std::span<const int64_t> chosen) {
  Integers sources(rows.count);
  std::iota(sources.begin(), sources.end(), 0);
  for (const int64_t update : chosen) sources[rows.picked[update]] = rows.count + update;
  return taken(build::concatenate(std::vector{x, updates}, 1), 1, sources);
}

template <Rows (*find_rows)(const Call&)>
Results scatter_rows(Call& call) {
  using enum BinaryOp;
  const auto op = call.choice<std::optional<BinaryOp>>("reduction", {{"none", std::nullopt},
                                                                     {"add", add},
                                                                     {"mean", add},
                                                                     {"mul", multiply},
                                                                     {"max", maximum},
                                                                     {"min", minimum}});
  Rows rows = find_rows(call);
  rows.split_into_blocks(call.setting(0).expr.shape());
  check_mapped_extent(rows.count);
  Expr x = rows.of(call.input(0));
  const Expr updates =
      build::reshape(call.input(2), {rows.blocks, std::ssize(rows.picked), rows.width});
  // Where updates are combined, a row takes one in each round.
  std::vector<Integers> rounds;
  Integers hits(rows.count);
  for (int64_t i = 0; i < std::ssize(rows.picked); ++i) {
    const size_t round = op ? hits[rows.picked[i]]++ : 0;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(i);
  }
  constexpr size_t kMostRounds = 256;
  if (rounds.size() > kMostRounds)
    fail<Unsupported>("updates one position more than {} times", kMostRounds);
  for (const Integers& round : rounds) {
    x = overwritten(x, op ? build::binary(*op, taken(x, 1, rows.picked), updates) : updates, rows,
                    round);
  }
  Value y(x, call.setting(0).type);
  if (call.attribute<std::string_view>("reduction", "") == "mean") {
    for (int64_t& count : hits) ++count;
    y = combined(divide, y, integer_value(call.graph, {rows.count, 1}, hits));
  }
  return reshaped(y, call.setting(0).expr.shape());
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
  return Value(build::where(hot, taken(values, 0, {1}), taken(values, 0, {0})),
               call.setting(2).type);
}

constexpr Operator kIndexingOperators[] = {
    {"Gather", gather, "axis"},
    {"GatherElements", gather_rows<rows_by_element>, "axis"},
    {"GatherND", gather_rows<rows_by_coordinates>, "batch_dims"},
    {"OneHot", one_hot, "axis"},
    {"Scatter", scatter_rows<rows_by_element>, "axis"},
    {"ScatterElements", scatter_rows<rows_by_element>, "axis reduction"},
    {"ScatterND", scatter_rows<rows_by_coordinates>, "reduction"},
    {"Slice", slice, "axes ends starts"},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace cnnscope::onnx
