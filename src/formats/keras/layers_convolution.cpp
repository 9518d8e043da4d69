
#include "core/shape.h"
#include "formats/keras/tables.h"
#include "graph/sampling.h"

namespace cnnscope::keras {
namespace {

/// The settings that every kind of convolution has.
struct Sliding {
  explicit Sliding(Setup& layer)
      : rank(layer.rank),
        channels_first(layer.channels_first()),
        size(layer.sizes("kernel_size", rank)),
        padding(layer.choice("padding", {"valid", "same", "causal", "full"})) {
    const Shape strides = layer.sizes("strides", rank, 1);
    const Shape dilations = layer.sizes("dilation_rate", rank, 1);
    for (int i = 0; i < rank; ++i) {
      window.push_back({size[i], strides[i], dilations[i]});
      window.back().check();
    }
    if (padding == "causal" && rank != 1) layer.reject("padding");
    if (layer.integer("rank", rank) != rank) layer.reject("rank");
  }

  /// The window, padded for x, which has its channels last.
  Window over(const Expr& x, const Dialect& dialect) const {
    Window padded = window;
    for (int i = 0; i < rank; ++i) {
      WindowAxis& axis = padded[i];
      if (padding == "causal" || padding == "full") axis.pad_begin = axis.span() - 1;
      if (padding == "full") axis.pad_end = axis.span() - 1;
      if (padding != "same") continue;
      if (dialect.theano) {
        axis.pad_begin = axis.span() / 2;
        axis.pad_end = axis.span() - 1 - axis.pad_begin;
      } else {
        axis.pad_same(x.extent(i + 1));
      }
    }
    return padded;
  }

  /// A kernel as (size..., rows, columns), whatever its layout in the file.
  Expr kernel(Call& call, int slot, Shape shape, int64_t rows, int64_t columns) const {
    const Shape spatial = shape;
    shape.insert(shape.end(), {rows, columns});
    if (!call.dialect.keras1_kernels) return call.weight(slot, shape);
    if (rank == 1) {
      const Shape later = {shape[0], 1, rows, columns};
      if (call.fetch(slot, later)->shape() == later) {
        return build::reshape(call.weight(slot, later), shape);
      }
      const Expr earlier = call.weight(slot, {columns, rows, shape[0], 1});
      return build::reshape(build::transpose(earlier, {2, 3, 1, 0}), shape);
    }
    if (!channels_first) return call.weight(slot, shape);
    Shape stored = {columns, rows};
    stored.insert(stored.end(), spatial.begin(), spatial.end());
    return build::move_axis(build::move_axis(call.weight(slot, stored), 1, -1), 0, -1);
  }

  /// Theano computes a true convolution, where the others correlate.
  Expr oriented(Expr weights, const Dialect& dialect) const {
    for (int i = 0; i < rank && dialect.theano; ++i) {
      weights = build::slice(weights, i, size[i] - 1, size[i], -1);
    }
    return weights;
  }

  Expr depthwise(const Expr& x, Call& call, int slot, int64_t multiplier) const {
    return build::depthwise_convolution(x, kernel(call, slot, size, x.extent(-1), multiplier),
                                        over(x, call.dialect));
  }

  int rank;
  bool channels_first;
  Shape size;
  std::string_view padding;
  Window window;
};

/// Completes a convolution, written for channels last, with its bias and activation.
Forward with_bias_and_activation(Setup& layer, const Sliding& sliding, Forward convolve) {
  const int bias = layer.weight_if("use_bias", "bias", WeightRole::bias);
  return [bias, activation = layer.activation(), convolve = std::move(convolve),
          rank = sliding.rank, first = sliding.channels_first](const Expr& input, Call& call) {
    // tf.keras takes any further leading axes for batch.
    std::vector<std::pair<int64_t, int64_t>> folded;
    Expr sums = input;
    while (call.dialect.major < 3 && sums.rank() > rank + 2) {
      folded.emplace_back(sums.extent(0), sums.extent(1));
      sums = fold_time(sums);
    }
    sums = with_channels_last(sums, rank, first, [&](const Expr& x) {
      const Expr y = convolve(x, call);
      return bias < 0 ? y : y + call.weight(bias, {y.extent(-1)});
    });
    for (; !folded.empty(); folded.pop_back()) {
      sums = unfold_time(sums, folded.back().first, folded.back().second);
    }
    return activation(sums, call);
  };
}

/// tf.keras writes `groups` for classes that take no notice of it.
void require_one_group(Setup& layer) {
  if (layer.positive("groups", 1) != 1) layer.reject("groups");
}

Forward read_convolution(Setup& layer) {
  const Sliding sliding(layer);
  const int64_t filters = layer.positive("filters");
  const int64_t groups = layer.positive("groups", 1);
  const int slot = layer.weight("kernel", WeightRole::kernel);
  return with_bias_and_activation(layer, sliding, [=](const Expr& x, Call& call) {
    if (x.extent(-1) % groups != 0) {
      fail("cannot divide {} channels into {} groups", x.extent(-1), groups);
    }
    const Expr kernel = sliding.kernel(call, slot, sliding.size, x.extent(-1) / groups, filters);
    return build::convolution(x, sliding.oriented(kernel, call.dialect),
                              sliding.over(x, call.dialect), groups);
  });
}

Forward read_depthwise(Setup& layer) {
  const Sliding sliding(layer);
  require_one_group(layer);
  layer.require_off("filters");
  const int64_t multiplier = layer.positive("depth_multiplier", 1);
  const int slot = layer.weight("kernel", WeightRole::kernel);
  return with_bias_and_activation(layer, sliding, [=](const Expr& x, Call& call) {
    return sliding.depthwise(x, call, slot, multiplier);
  });
}

Forward read_separable(Setup& layer) {
  const Sliding sliding(layer);
  require_one_group(layer);
  const int64_t filters = layer.positive("filters");
  const int64_t multiplier = layer.positive("depth_multiplier", 1);
  const int depthwise = layer.weight("depthwise_kernel", WeightRole::kernel);
  const int pointwise = layer.weight("pointwise_kernel", WeightRole::kernel);
  return with_bias_and_activation(layer, sliding, [=](const Expr& x, Call& call) {
    const Expr y = sliding.depthwise(x, call, depthwise, multiplier);
    const Expr mix = sliding.kernel(call, pointwise, Shape(sliding.rank, 1), y.extent(-1), filters);
    return build::convolution(y, mix, Window(sliding.rank));
  });
}

Forward read_transposed(Setup& layer) {
  const Sliding sliding(layer);
  const bool same = layer.choice("padding", {"valid", "same"}) == "same";
  require_one_group(layer);
  const int64_t filters = layer.positive("filters");
  const int slot = layer.weight("kernel", WeightRole::kernel);
  Shape extra = layer.integers("output_padding", Shape{});
  if (extra.size() == 1) extra.resize(sliding.rank, extra[0]);
  if (!extra.empty() && rank_of(extra) != sliding.rank) layer.reject("output_padding");
  // Keras 1 states the whole output shape.
  const Shape stated =
      layer.dialect.major < 2 ? declared_shape(layer.get("output_shape")) : Shape{};
  const bool may_have_lost_padding = layer.dialect.minor >= 11 && !layer.has("output_padding");

  const auto output_extent = [=](int i, int64_t input, Call& call) {
    const RecordedShapes& recorded = call.recorded;
    const WindowAxis& axis = sliding.window[i];
    if (!extra.empty()) return build::usual_transposed_extent(axis, input, same, extra[i]);
    const auto spatial = [&](const Shape& shape) {
      return rank_of(shape) == sliding.rank + 2 ? shape[i + (sliding.channels_first ? 2 : 1)] : -1;
    };
    if (spatial(stated) > 0) return spatial(stated);
    int64_t extent = build::usual_transposed_extent(axis, input, same);
    // Keras 3.11 to 3.14 do not save output_padding, but the shapes around the layer show it.
    if (spatial(recorded.input) > 0 && spatial(recorded.output) > 0) {
      extent += spatial(recorded.output) -
                build::usual_transposed_extent(axis, spatial(recorded.input), same);
    } else if (may_have_lost_padding && axis.stride > 1) {
      call.warning =
          "may have had an output_padding, which Keras 3.11 to 3.14 do not save. It is computed "
          "without one, as Keras would load it. Save the model with Keras 3.15 or later, or load "
          "it live in Python";
    }
    return extent;
  };

  return with_bias_and_activation(layer, sliding, [=](const Expr& x, Call& call) {
    Window window = sliding.window;
    for (int i = 0; i < sliding.rank; ++i) {
      WindowAxis& axis = window[i];
      const int64_t input = x.extent(i + 1);
      build::pad_transposed(axis, input, output_extent(i, input, call), same);
      if (same && call.dialect.theano) {
        axis.pad_end += axis.pad_begin - axis.span() / 2;
        axis.pad_begin = axis.span() / 2;
      }
    }
    const Expr kernel =
        call.dialect.keras1_kernels
            ? build::move_axis(sliding.kernel(call, slot, sliding.size, x.extent(-1), filters), -1,
                               -2)
            : sliding.kernel(call, slot, sliding.size, filters, x.extent(-1));
    return build::transposed_convolution(x, sliding.oriented(kernel, call.dialect), window);
  });
}

}  // namespace

std::span<const LayerRow> convolution_layers() {
  static constexpr LayerRow kRows[] = {
      {"Conv1D Conv2D Conv3D",
       "filters kernel_size strides padding data_format dilation_rate groups activation use_bias",
       read_convolution},
      {"DepthwiseConv1D DepthwiseConv2D",
       "kernel_size strides padding depth_multiplier data_format dilation_rate activation use_bias",
       read_depthwise},
      {"SeparableConv1D SeparableConv2D",
       "filters kernel_size strides padding data_format dilation_rate depth_multiplier activation "
       "use_bias",
       read_separable},
      {"Conv1DTranspose Conv2DTranspose Conv3DTranspose",
       "filters kernel_size strides padding output_padding data_format dilation_rate activation "
       "use_bias",
       read_transposed},
  };
  return kRows;
}

}  // namespace cnnscope::keras
