#include <algorithm>

#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

bool takes_maximum(const Setup& layer) { return layer.type.find("Max") != layer.type.npos; }

void pad_as_theano_pools(WindowAxis& axis, int64_t input) {
  axis.pad_begin = std::max<int64_t>(axis.size - 1 - axis.size % 2, 0);
  const int64_t last = axis.start(ceil_div(input, axis.stride) - 1);
  axis.pad_end = std::max<int64_t>(last + axis.size - input, 0);
  if (axis.output_extent(input) > ceil_div(input, axis.stride)) {
    axis.pad_end = last + axis.size - input;
  }
}

Forward read_pooling(Setup& layer) {
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  const bool maximum = takes_maximum(layer);
  const Shape size = layer.sizes("pool_size", rank, 2);
  const Shape strides = layer.given("strides") ? layer.sizes("strides", rank) : size;
  const bool same = layer.choice("padding", {"valid", "same"}) == "same";
  return [=](const Expr& input, Call& call) {
    return with_channels_last(input, rank, first, [&](const Expr& x) {
      Window window;
      for (int i = 0; i < rank; ++i) {
        WindowAxis& axis = window.emplace_back(WindowAxis{size[i], strides[i]});
        if (same && call.dialect.theano) pad_as_theano_pools(axis, x.extent(i + 1));
        if (same && !call.dialect.theano) axis.pad_same(x.extent(i + 1));
      }
      return maximum ? build::max_pool(x, window) : build::average_pool(x, window);
    });
  };
}

Forward read_global_pooling(Setup& layer) {
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  const bool keep = layer.flag("keepdims", false);
  const ReduceOp op = takes_maximum(layer) ? ReduceOp::maximum : ReduceOp::mean;
  return [=](const Expr& input, Call&) {
    return with_channels_last(input, rank, first, [&](const Expr& x) {
      return build::reduce(op, x, other_axes({0, rank + 1}, rank + 2), keep);
    });
  };
}

/// Output position i pools the inputs from floor(i n / m) up to ceil((i + 1) n / m).
Expr adaptive_pool(const Expr& x, int axis, int64_t outputs, bool maximum) {
  const int64_t extent = x.extent(axis);
  check_mapped_extent(extent);
  const int64_t widest = ceil_div(extent, outputs) + 1;
  AxisMap map{axis, extent};
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t begin = i * extent / outputs;
    const int64_t end = ceil_div((i + 1) * extent, outputs);
    if (maximum) {
      // Repeating a window's last value makes all windows equally wide.
      for (int64_t tap = 0; tap < widest; ++tap) {
        map.table.add(std::min(begin + tap, end - 1), 1);
        map.table.finish_output();
      }
    } else {
      for (int64_t at = begin; at < end; ++at) map.table.add(at, 1.0F / (end - begin));
      map.table.finish_output();
    }
  }
  Expr mapped = build::resample(x, {std::move(map)});
  if (!maximum) return mapped;
  Window window(x.rank() - 2);
  window[axis - 1] = {widest, widest};
  return build::max_pool(mapped, window);
}

Forward read_adaptive_pooling(Setup& layer) {
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  const bool maximum = takes_maximum(layer);
  const Shape size = layer.sizes("output_size", rank);
  return [=](const Expr& input, Call&) {
    return with_channels_last(input, rank, first, [&](Expr x) {
      for (int i = 0; i < rank; ++i) x = adaptive_pool(x, i + 1, size[i], maximum);
      return x;
    });
  };
}

}  // namespace

std::span<const LayerRow> pooling_layers() {
  static constexpr LayerRow kRows[] = {
      {"MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D",
       "pool_size strides padding data_format", read_pooling},
      {"GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D GlobalAveragePooling1D "
       "GlobalAveragePooling2D GlobalAveragePooling3D",
       "data_format keepdims", read_global_pooling},
      {"AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D AdaptiveAveragePooling1D "
       "AdaptiveAveragePooling2D AdaptiveAveragePooling3D",
       "output_size data_format", read_adaptive_pooling},
  };
  return kRows;
}

}  // namespace cnnscope::keras
