#include <algorithm>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

/// Gives `work` an x of (batch, spatial..., channels), and puts the result's channels back. As in
/// PyTorch, x may lack its batch axis.
Expr over_positions(const Expr& x, int spatial, const std::function<Expr(const Expr&)>& work) {
  if (x.rank() == spatial + 1)
    return without_axes(over_positions(expand_dims(x, 0), spatial, work), {0});
  if (x.rank() != spatial + 2)
    fail("needs {} spatial axes, not shape {}", spatial, to_string(x.shape()));
  return channels_first(work(channels_last(x)));
}

/// A pooling's stride is its size unless it is given.
Window window_of(Call& call, const Shape& sizes, bool pools) {
  const int count = rank_of(sizes);
  const bool is_named = call.find("padding").kind == Argument::Kind::text;
  const Shape strides =
      pools && call.integers("stride").empty() ? sizes : call.per_axis("stride", count, 1);
  const Shape dilations = call.per_axis("dilation", count, 1);
  const Shape pads = is_named ? Shape(count) : call.per_axis("padding", count, 0);
  Window window;
  for (int i = 0; i < count; ++i) {
    window.push_back(
        {sizes[i], strides[i], dilations[i], pads[i], pads[i], call.flag("ceil_mode")});
    window.back().check();
    if (is_named && call.choice("padding", "valid same") == 1) window.back().pad_same(1);
  }
  return window;
}

Window pooling_window(Call& call) {
  return window_of(call, call.per_axis("kernel_size", spatial_rank(call)), true);
}

Results convolution(Call& call) {
  const Expr x = call.self();
  const Expr kernel = spatial_first(call.tensor("weight", WeightRole::kernel));
  const int spatial = kernel.rank() - 2;
  Window window = window_of(call, permuted(kernel.shape(), identity_order(spatial)), false);
  const bool transposed = call.flag("transposed", call.node.name.starts_with("conv_transpose"));
  const Shape extra = call.per_axis("output_padding", spatial, 0);
  for (int i = 0; i < spatial && transposed; ++i) window[i].pad_end -= extra[i];
  return over_positions(x, spatial, [&](const Expr& maps) {
    const auto convolve = transposed ? build::transposed_convolution : build::convolution;
    const Expr y = convolve(maps, kernel, window, call.integer("groups", 1));
    return call.has("bias") ? y + call.tensor("bias", WeightRole::bias) : y;
  });
}

Results max_pooled(const Call& call, const Expr& x, const Window& window, bool with_indices) {
  const int spatial = static_cast<int>(window.size());
  Results results =
      over_positions(x, spatial, [&](const Expr& maps) { return build::max_pool(maps, window); });
  if (!with_indices || !call.is_read(1)) return results;
  results.emplace_back(over_positions(x, spatial, [&](const Expr& maps) {
    return build::max_pool_switches(maps, window, build::plane_numbering(maps.shape()));
  }));
  results.back().window = window;
  return results;
}

Results max_pool(Call& call) { return max_pooled(call, call.self(), pooling_window(call), true); }

Results max_unpool(Call& call) {
  call.ignore("stride padding");
  const Expr x = call.self();
  const Value& indices = call.value("indices");
  const Shape size = call.integers("output_size");
  const int spatial = rank_of(size);
  Expr switches;
  over_positions(indices.expr, spatial, [&](const Expr& moved) { return switches = moved; });
  return over_positions(x, spatial, [&](const Expr& maps) {
    Shape shape = maps.shape();
    std::ranges::copy(size, shape.begin() + 1);
    Window window = indices.window;
    if (std::ssize(window) != spatial) {
      // Indices that were computed with may point anywhere.
      window.clear();
      for (int i = 0; i < spatial; ++i) {
        const int64_t reach = maps.extent(i + 1) - 1;
        window.push_back({.size = size[i] + reach, .pad_begin = reach, .pad_end = reach});
      }
    }
    return build::max_unpool(maps, build::as_switches(switches), window, shape,
                             build::plane_numbering(shape));
  });
}

Results average_pool(Call& call) {
  const Window window = pooling_window(call);
  const bool counts_padding = call.flag("count_include_pad", true);
  return over_positions(call.self(), spatial_rank(call), [&](const Expr& maps) {
    if (!call.has("divisor_override")) return build::average_pool(maps, window, counts_padding);
    return window_sums(maps, window) / call.real("divisor_override");
  });
}

template <ReduceOp op>
Results adaptive_pool(Call& call) {
  Expr x = call.self();
  const Shape size = call.per_axis("output_size", spatial_rank(call));
  const int first = normalized_axis(-rank_of(size), x.rank());
  if (element_count(size) == 0 || element_count(x.shape()) == 0) fail("pools from or to nothing");
  if (element_count(size) == 1 && !call.is_read(1))
    return reduced(op, x, axes_from(first, x.rank()), true);
  const Shape before = x.shape();
  Window window;
  std::vector<AxisMap> maps;
  for (int axis = first; axis < x.rank(); ++axis) {
    const int64_t to = size[axis - first];
    if (op == ReduceOp::maximum) window.push_back(adaptive_max_window(x, axis, to));
    if (op == ReduceOp::mean) maps.push_back(adaptive_average_map(axis, before[axis], to));
  }
  if (op == ReduceOp::maximum) return max_pooled(call, x, window, x.shape() == before);
  return build::resample(x, std::move(maps));
}

template <auto rearrange>
Results shuffle_pixels(Call& call) {
  const int64_t factor = call.integer(call.which("upscale_factor downscale_factor"));
  return over_positions(call.self(), 2, [&](const Expr& maps) {
    return rearrange(maps, {factor, factor}, build::BlockOrder::channel_major);
  });
}

Results channel_shuffle(Call& call) {
  const Expr x = call.self();
  Shape shape = x.shape();
  shape[normalized_axis(1, x.rank())] = -1;
  shape.insert(shape.begin() + 1, call.integer("groups"));
  return build::reshape(build::move_axis(build::reshape(x, shape), 2, 1), x.shape());
}

/// From the positions along an axis of a padded map to (taps, windows).
AxisMap taps_by_window(int axis, int64_t extent, const WindowAxis& window) {
  const int64_t count = window.output_extent(extent);
  check_mapped_extent(window.size * count);
  AxisMap map{axis, extent};
  for (int64_t i = 0; i < window.size * count; ++i) {
    const int64_t at = window.start(i % count) + i / count * window.dilation;
    if (at >= 0 && at < extent) map.table.add(at, 1);
    map.table.finish_output();
  }
  return map;
}

/// col2im is the adjoint of im2col, which gives (batch, channels x taps, windows).
Results columns(Call& call) {
  const Expr x = call.self();
  const bool folds = call.node.name == "col2im";
  const Window window = window_of(call, call.per_axis("kernel_size", 2), false);
  const Shape size = folds ? call.per_axis("output_size", 2) : Shape{x.extent(-2), x.extent(-1)};
  const int lead = x.rank() - (folds ? 2 : 3);
  if (lead != 0 && lead != 1) fail("cannot take shape {}", to_string(x.shape()));
  const int64_t batch = lead == 0 ? 1 : x.extent(0);
  const int64_t rows = window[0].output_extent(size[0]);
  const int64_t across = window[1].output_extent(size[1]);
  std::vector maps = {taps_by_window(2, size[0], window[0]), taps_by_window(3, size[1], window[1])};
  const Axes swap = {0, 1, 2, 4, 3, 5};
  Expr y;
  if (folds) {
    y = build::transpose(
        build::reshape(x, {batch, -1, window[0].size, window[1].size, rows, across}), swap);
    y = build::reshape(y, {batch, -1, maps[0].output_extent(), maps[1].output_extent()});
    y = build::resample(y, {maps[0].transposed(), maps[1].transposed()});
  } else {
    y = build::resample(lead == 0 ? expand_dims(x, 0) : x, maps);
    y = build::reshape(y, {batch, -1, window[0].size, rows, window[1].size, across});
    y = build::reshape(build::transpose(y, swap), {batch, -1, rows * across});
  }
  return lead == 0 ? without_axes(y, {0}) : y;
}

constexpr Operator kWindowOperators[] = {
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
     "_adaptive_avg_pool3d",
     adaptive_pool<ReduceOp::mean>},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
     adaptive_pool<ReduceOp::maximum>},
    {"avg_pool1d avg_pool2d avg_pool3d", average_pool},
    {"channel_shuffle", channel_shuffle},
    {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
     "_convolution",
     convolution},
    {"im2col col2im", columns},
    {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
     "max_pool3d_with_indices",
     max_pool},
    {"max_unpool2d max_unpool3d", max_unpool},
    {"pixel_shuffle", shuffle_pixels<build::depth_to_space>},
    {"pixel_unshuffle", shuffle_pixels<build::space_to_depth>},
};

}  // namespace

std::span<const Operator> window_operators() { return kWindowOperators; }

int spatial_rank(const Call& call) {
  return call.node.name.at(call.node.name.find_first_of("123")) - '0';
}

}  // namespace cnnscope::pt2
