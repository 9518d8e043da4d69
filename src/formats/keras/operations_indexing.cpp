// Operations that take parts of a tensor.
#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

Subscript subscript_of(const Json& item, Call& call) {
  using enum Subscript::Kind;
  if (item.is_null()) return {new_axis};
  if (item["class_name"].text == "__ellipsis__") return {ellipsis};
  if (item.is_array()) call.reject("key");
  if (!item.is_object()) return {position, call.one_computed(item, "key")};
  const Json& bounds = item.has("config") ? item["config"] : item;
  const auto bound = [&](std::string_view key) -> std::optional<int64_t> {
    if (bounds[key].is_null()) return {};
    return call.one_computed(bounds[key], "key");
  };
  return {range, bound("start"), bound("stop"), bound("step").value_or(1)};
}

Expr get_item(const Expr& x, Call& call) {
  call.require_off("var");
  const Json& key = call.get("key");
  std::vector<Subscript> subscripts;
  for (const Json& item : key.is_array() ? std::span(key.items) : std::span(&key, 1)) {
    subscripts.push_back(subscript_of(item, call));
  }
  return subscripted(x, subscripts);
}

Expr masked_slice(const Expr& x, Call& call) {
  call.require_off("var");
  const Shape begin = call.computed("begin");
  const Shape end = call.computed("end");
  const Shape strides = call.computed("strides", Shape(begin.size(), 1));
  return strided_slice(
      x, begin, end, strides,
      {call.integer("begin_mask", 0), call.integer("end_mask", 0), call.integer("ellipsis_mask", 0),
       call.integer("new_axis_mask", 0), call.integer("shrink_axis_mask", 0)});
}

Expr block_of(const Expr& x, Call& call) {
  const Shape begin = call.computed("begin");
  return block_at(x, begin, call.computed("size"));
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
    return several(split_by_sizes(x, axis, cuts), call);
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
  const Expr indices = call.tensor("indices");
  int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0) batch_axes += indices.rank();
  return build::take(x, indices, call.one_computed("axis", batch_axes), batch_axes);
}

Expr take_along_axis(const Expr& x, Call& call) {
  const Expr data = call.given("axis") ? x : build::reshape(x, {-1});
  return build::take_along_axis(data, call.tensor("indices"), call.one_computed("axis", 0));
}

Expr gather_nd(const Expr& x, Call& call) {
  if (!call.get("bad_indices_policy").text.empty()) call.reject("bad_indices_policy");
  return build::gather_nd(x, call.tensor("indices"), call.integer("batch_dims", 0));
}

Expr top_k(const Expr& x, Call& call) {
  call.ignore("sorted index_type is_stable");
  const Expr indices = build::top_k_indices(x, call.one_computed("k", 1), -1);
  return several({build::take_along_axis(x, indices, -1), indices}, call);
}

}  // namespace

std::span<const OperationRow> indexing_operations() {
  static constexpr OperationRow kRows[] = {
      {"GetItem tf.__operators__.getitem", "x|tensor key|slice_spec", get_item},
      {"tf.strided_slice raw.StridedSlice", "x|input_ begin end strides", masked_slice},
      {"Slice tf.slice raw.Slice", "x|input_|inputs begin|start_indices size|shape", block_of},
      {"Split", "x indices_or_sections axis", split},
      {"tf.split raw.SplitV", "x|value sizes|num_or_size_splits axis num|num_split", split},
      {"raw.Split", "axis x sizes|num_split", split},
      {"Unstack tf.unstack raw.Unpack", "x|value num axis", unstack},
      {"tf.gather raw.GatherV2", "x|params indices axis", gather},
      {"tf.gather_nd raw.GatherNd", "x|params indices", gather_nd},
      {"TakeAlongAxis", "x indices axis", take_along_axis},
      {"TopK tf.math.top_k tf.nn.top_k raw.TopKV2", "x|input k sorted", top_k},
      {"Take", "x indices axis",
       [](const Expr& x, Call& call) {
         return gather(call.given("axis") ? x : build::reshape(x, {-1}), call);
       }},
  };
  return kRows;
}

}  // namespace cnnscope::keras
