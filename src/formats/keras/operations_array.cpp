#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

int64_t one_computed(Call& call, const Json& value, std::string_view key) {
  const Shape numbers = call.computed(value, key);
  if (numbers.size() != 1) call.reject(key);
  return numbers[0];
}

int64_t one_computed(Call& call, std::string_view key, std::optional<int64_t> fallback = {}) {
  return fallback && !call.given(key) ? *fallback : one_computed(call, call.get(key), key);
}

Expr without_axes(const Expr& x, const Axes& axes) {
  for (const int axis : axes) {
    if (x.extent(axis) != 1) fail("cannot drop axis {} of {}", axis, to_string(x.shape()));
  }
  return build::reshape(x, permuted(x.shape(), other_axes(axes, x.rank())));
}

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
        return range[key].is_null() ? fallback : one_computed(call, range[key], "key");
      };
      constexpr int64_t kFar = limits::kTensorElements + 1;
      const int64_t step = bound("step", 1);
      x = build::slice_range(x, axis++, bound("start", step > 0 ? 0 : kFar),
                             bound("stop", step > 0 ? kFar : -kFar), step);
    } else if (item.is_array()) {
      call.reject("key");
    } else {
      x = item_at(x, axis, one_computed(call, item, "key"));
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
  const int64_t axis = one_computed(call, "axis", 0);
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

Expr squeeze(const Expr& x, Call& call) {
  Shape axes = call.integers("axis", Shape{});
  if (!axes.empty()) return without_axes(x, sorted_axes(axes, x.rank()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.extent(axis) == 1) axes.push_back(axis);
  }
  return without_axes(x, sorted_axes(axes, x.rank()));
}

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

Expr tile(const Expr& input, Call& call) {
  const Shape times = call.computed("repeats");
  if (rank_of(times) > input.rank()) call.reject("repeats");
  Expr x = input;
  for (int i = 0; i < rank_of(times); ++i) {
    if (times[i] < 1) call.reject("repeats");
    if (times[i] == 1) continue;
    const int axis = x.rank() - rank_of(times) + i;
    const int64_t extent = x.extent(axis);
    check_mapped_extent(extent);
    x = build::resample(x, {pad_map(axis, extent, 0, extent * (times[i] - 1), PadMode::wrap)});
  }
  return x;
}

Expr repeat(const Expr& x, Call& call) {
  const int axis = normalized_axis(call.integer("axis"), x.rank());
  return build::resample(x, {repeat_map(axis, x.extent(axis), call.positive("repeats"))});
}

Expr flip(const Expr& input, Call& call) {
  Expr x = input;
  for (const int axis : sorted_axes(call.computed("axis"), x.rank())) {
    x = build::slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
  }
  return x;
}

Expr roll(const Expr& input, Call& call) {
  const Shape axes = call.computed("axis");
  Shape shifts = call.computed("shift");
  if (shifts.size() == 1) shifts.resize(axes.size(), shifts[0]);
  if (shifts.size() != axes.size()) call.reject("shift");
  Expr x = input;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t cut = -shifts[i] % std::max<int64_t>(x.extent(axes[i]), 1);
    if (cut == 0) continue;
    const Expr parts[] = {build::slice_range(x, axes[i], cut, x.extent(axes[i])),
                          build::slice_range(x, axes[i], 0, cut)};
    x = build::concatenate(parts, axes[i]);
  }
  return x;
}

Expr gather(const Expr& x, Call& call) {
  call.ignore("validate_indices");
  call.require_off("batch_dims");
  const int axis = normalized_axis(one_computed(call, "axis", 0), x.rank());
  const Shape picked = call.tensor("indices").shape();
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  const AxisMap map = gather_map(axis, x.extent(axis), call.computed("indices"));
  return build::reshape(build::resample(x, {map}), shape);
}

Expr shape_of(const Expr& x, Call& call) {
  call.ignore("out_type");
  const Shape shape = x.shape();
  const std::vector<float> extents(shape.begin(), shape.end());
  return build::constant(call.graph, Tensor({x.rank()}, extents));
}

template <Expr (*shuffle)(const Expr&, const Shape&, build::BlockOrder)>
Expr shuffle_pixels(const Expr& input, Call& call) {
  const bool first = call.choice("data_format", {"NHWC", "NCHW"}) == "NCHW";
  return with_channels_last(input, 2, first, [&](const Expr& x) {
    return shuffle(x, call.sizes("block_size", 2), build::BlockOrder::block_major);
  });
}

Shape image_size(Call& call) {
  Shape size = call.computed("size");
  if (size.size() != 2 || size[0] < 1 || size[1] < 1) call.reject("size");
  return size;
}

Expr resize(const Expr& x, Call& call) {
  call.require_off("preserve_aspect_ratio");
  const bool first =
      call.choice("data_format", {"channels_last", "channels_first"}) == "channels_first";
  return with_channels_last(x, 2, first, read_resizing(call, image_size(call)));
}

/// TensorFlow 1's resizing, which lines up the first pixels' corners unless told otherwise.
template <Filter filter>
Expr resize_as_before(const Expr& x, Call& call) {
  check_spatial_rank(x, 2);
  ResizeMethod method =
      ResizeMethod::tensorflow(filter == Filter::nearest ? "nearest" : "bilinear");
  const bool corners = call.flag("align_corners", false);
  if (!call.flag("half_pixel_centers", false)) {
    method.coordinates = corners ? Coordinates::align_corners : Coordinates::asymmetric;
    method.rounding = corners ? Rounding::round_prefer_ceil : Rounding::floor;
  }
  const Shape size = image_size(call);
  const ResizeAxis axes[] = {{1, size[0]}, {2, size[1]}};
  return build::resize(x, axes, method);
}

}  // namespace

std::span<const OperationRow> array_operations() {
  static constexpr OperationRow kRows[] = {
      {"GetItem tf.__operators__.getitem", "x|tensor key|slice_spec", get_item},
      {"tf.strided_slice raw.StridedSlice", "x|input_ begin end strides", strided_slice},
      {"Slice tf.slice raw.Slice", "x|input_|inputs begin|start_indices size|shape", block_of},
      {"Concatenate tf.concat raw.ConcatV2", "x|xs|values axis",
       [](const Expr&, Call& call) {
         return build::concatenate(call.inputs(), one_computed(call, "axis", 0));
       }},
      {"Stack tf.stack raw.Pack", "x|values axis",
       [](const Expr&, Call& call) { return stack(call.inputs(), call.integer("axis", 0)); }},
      {"Split", "x indices_or_sections axis", split},
      {"tf.split raw.SplitV", "x|value sizes|num_or_size_splits axis num|num_split", split},
      {"raw.Split", "axis x sizes|num_split", split},
      {"Unstack tf.unstack raw.Unpack", "x|value num axis", unstack},
      {"Reshape tf.reshape raw.Reshape", "x|tensor newshape|shape",
       [](const Expr& x, Call& call) { return build::reshape(x, call.computed("newshape")); }},
      {"ExpandDims tf.expand_dims raw.ExpandDims", "x|input axis|dim",
       [](const Expr& x, Call& call) { return expand_dims(x, one_computed(call, "axis")); }},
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
      {"tf.gather raw.GatherV2", "x|params indices axis", gather},
      {"Take", "x indices axis",
       [](const Expr& x, Call& call) {
         return gather(call.given("axis") ? x : build::reshape(x, {-1}), call);
       }},
      {"tf.shape raw.Shape", "x|input", shape_of},
      {"tf.convert_to_tensor", "x|value",
       [](const Expr&, Call& call) {
         call.ignore("dtype dtype_hint");
         return call.tensor("x");
       }},
      {"tf.nn.depth_to_space raw.DepthToSpace", "x|input block_size data_format",
       shuffle_pixels<build::depth_to_space>},
      {"tf.nn.space_to_depth raw.SpaceToDepth", "x|input block_size data_format",
       shuffle_pixels<build::space_to_depth>},
      {"Resize tf.image.resize", "x|images size interpolation|method", resize},
      {"tf.compat.v1.image.resize_bilinear raw.ResizeBilinear", "x|images size align_corners",
       resize_as_before<Filter::linear>},
      {"tf.compat.v1.image.resize_nearest_neighbor raw.ResizeNearestNeighbor",
       "x|images size align_corners", resize_as_before<Filter::nearest>},
  };
  return kRows;
}

}  // namespace cnnscope::keras
