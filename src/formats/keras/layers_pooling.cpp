#include <algorithm>

#include "core/shape.h"
#include "formats/common_layers.h"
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

Forward read_adaptive_pooling(Setup& layer) {
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  const bool maximum = takes_maximum(layer);
  const Shape size = layer.sizes("output_size", rank);
  return [=](const Expr& input, Call&) {
    return with_channels_last(input, rank, first, [&](Expr x) {
      Window window;
      std::vector<AxisMap> maps;
      for (int axis = 1; axis <= rank; ++axis) {
        if (maximum) window.push_back(adaptive_max_window(x, axis, size[axis - 1]));
        if (!maximum) maps.push_back(adaptive_average_map(axis, x.extent(axis), size[axis - 1]));
      }
      return maximum ? build::max_pool(x, window) : build::resample(x, std::move(maps));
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
