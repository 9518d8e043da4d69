// Operations that take parts of a tensor.
#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

Expr item_at(const Expr& x, int axis, int64_t index) {
  const int64_t extent = x.extent(axis);
  if (index < -extent || index >= extent) fail("has no item {} in an axis of {}", index, extent);
  return without_axes(build::slice(x, axis, index < 0 ? index + extent : index, 1), {axis});
}

/// x[items...], as Python reads it.
Expr indexed(Expr x, std::span<const Json> items, Call& call) {
  const auto is_ellipsis = [](const Json& item) {
    return item["class_name"].text == "__ellipsis__";
  };
  int axis = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const Json& item = items[i];
    if (item.is_null()) {
      x = expand_dims(x, axis++);
    } else if (is_ellipsis(item)) {
      const auto taken = std::count_if(items.begin() + i + 1, items.end(),
                                       [](const Json& later) { return !later.is_null(); });
      axis = std::max<int>(axis, x.rank() - taken);
    } else if (item.is_object()) {
      const Json& range = item.has("config") ? item["config"] : item;
      const auto bound = [&](std::string_view key, int64_t fallback) {
        return range[key].is_null() ? fallback : call.one_computed(range[key], "key");
      };
      constexpr int64_t kFar = limits::kTensorElements + 1;
      const int64_t step = bound("step", 1);
      x = build::slice_range(x, axis++, bound("start", step > 0 ? 0 : kFar),
                             bound("stop", step > 0 ? kFar : -kFar), step);
    } else if (item.is_array()) {
      call.reject("key");
    } else {
      x = item_at(x, axis, call.one_computed(item, "key"));
    }
  }
  return x;
}

Expr get_item(const Expr& x, Call& call) {
  call.require_off("var");
  const Json& key = call.get("key");
  return indexed(x, key.is_array() ? std::span(key.items) : std::span(&key, 1), call);
}

Expr strided_slice(const Expr& x, Call& call) {
  call.require_off("var");
  const Shape begin = call.computed("begin");
  const Shape end = call.computed("end");
  const Shape strides = call.computed("strides", Shape(begin.size(), 1));
  if (end.size() != begin.size() || strides.size() != begin.size()) call.reject("end");
  if (std::ssize(begin) > 2 * limits::kRank) call.reject("begin");
  std::vector<Json> items(begin.size());
  for (size_t i = 0; i < items.size(); ++i) {
    const auto masked = [&](std::string_view key) { return (call.integer(key, 0) >> i & 1) != 0; };
    const auto number = [&](const Shape& from) { return Json::of(static_cast<double>(from[i])); };
    items[i].add("step", number(strides));
    if (!masked("begin_mask")) items[i].add("start", number(begin));
    if (!masked("end_mask")) items[i].add("stop", number(end));
    if (masked("shrink_axis_mask")) items[i] = number(begin);
    if (masked("new_axis_mask")) items[i] = {};
    if (masked("ellipsis_mask")) items[i].add("class_name", Json::of("__ellipsis__"));
  }
  return indexed(x, items, call);
}

Expr block_of(const Expr& input, Call& call) {
  const Shape begin = call.computed("begin");
  const Shape size = call.computed("size");
  if (rank_of(begin) != input.rank() || rank_of(size) != input.rank()) call.reject("begin");
  Expr x = input;
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = build::slice(x, axis, begin[axis],
                     size[axis] < 0 ? x.extent(axis) - begin[axis] : size[axis]);
  }
  return x;
}

Expr several(std::vector<Expr> results, Call& call) {
  if (results.empty()) fail("gives no results");
  call.more_outputs.assign(results.begin() + 1, results.end());
  return results[0];
}

/// A count of equal parts, TensorFlow's list of sizes or NumPy's list of cuts.
Expr split(const Expr& x, Call& call) {
  call.ignore("num");
  const int64_t axis = call.one_computed("axis", 0);
  const int64_t extent = x.extent(axis);
  const std::string_view key = call.given("indices_or_sections") ? "indices_or_sections" : "sizes";
  Shape cuts = call.computed(key);
  if (call.get(key).is_number()) {
    const int64_t count = cuts[0];
    if (count < 1 || count > std::min<int64_t>(extent, limits::kLayers) || extent % count != 0) {
      fail("cannot split an axis of {} into {} equal parts", extent, count);
    }
    cuts.clear();
    for (int64_t i = 1; i < count; ++i) cuts.push_back(i * (extent / count));
  } else if (key == "sizes") {
    int64_t rest = extent;
    for (const int64_t size : cuts) rest -= std::max<int64_t>(size, 0);
    int64_t end = 0;
    for (int64_t& size : cuts) size = end += size < 0 ? rest : size;
    if (end != extent || cuts.empty()) fail("has sizes that do not add up to {}", extent);
    cuts.pop_back();
  }
  cuts.push_back(extent);
  std::vector<Expr> parts;
  for (size_t i = 0; i < cuts.size(); ++i) {
    parts.push_back(build::slice_range(x, axis, i == 0 ? 0 : cuts[i - 1], cuts[i]));
  }
  return several(std::move(parts), call);
}

Expr unstack(const Expr& x, Call& call) {
  call.ignore("num");
  const int axis = normalized_axis(call.integer("axis", 0), x.rank());
  if (x.extent(axis) > limits::kLayers) fail("gives more than {} results", limits::kLayers);
  std::vector<Expr> parts;
  for (int64_t i = 0; i < x.extent(axis); ++i) parts.push_back(item_at(x, axis, i));
  return several(std::move(parts), call);
}

Expr gather(const Expr& x, Call& call) {
  call.ignore("validate_indices");
  call.require_off("batch_dims");
  const int axis = normalized_axis(call.one_computed("axis", 0), x.rank());
  const Shape picked = call.tensor("indices").shape();
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  const AxisMap map = gather_map(axis, x.extent(axis), call.computed("indices"));
  return build::reshape(build::resample(x, {map}), shape);
}

}  // namespace

std::span<const OperationRow> indexing_operations() {
  static constexpr OperationRow kRows[] = {
      {"GetItem tf.__operators__.getitem", "x|tensor key|slice_spec", get_item},
      {"tf.strided_slice raw.StridedSlice", "x|input_ begin end strides", strided_slice},
      {"Slice tf.slice raw.Slice", "x|input_|inputs begin|start_indices size|shape", block_of},
      {"Split", "x indices_or_sections axis", split},
      {"tf.split raw.SplitV", "x|value sizes|num_or_size_splits axis num|num_split", split},
      {"raw.Split", "axis x sizes|num_split", split},
      {"Unstack tf.unstack raw.Unpack", "x|value num axis", unstack},
      {"tf.gather raw.GatherV2", "x|params indices axis", gather},
      {"Take", "x indices axis",
       [](const Expr& x, Call& call) {
         return gather(call.given("axis") ? x : build::reshape(x, {-1}), call);
       }},
  };
  return kRows;
}

}  // namespace cnnscope::keras
