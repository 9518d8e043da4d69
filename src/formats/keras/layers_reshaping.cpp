#include <algorithm>

#include "core/shape.h"
#include "formats/keras/tables.h"
#include "graph/sampling.h"

namespace cnnscope::keras {
namespace {

Forward read_flatten(Setup& layer) {
  // Before Keras 2.1.6 there is no data_format, and nothing is permuted.
  const bool first = layer.channels_first();
  layer.rearranges_axes();
  return [=](const Expr& x, Call&) {
    const Expr ordered = first && x.rank() > 1 ? build::move_axis(x, 1, -1) : x;
    return build::reshape(ordered, {x.extent(0), element_count(x.shape(), 1, x.rank())});
  };
}

Forward read_reshape(Setup& layer) {
  layer.rearranges_axes();
  return [target = layer.integers("target_shape")](const Expr& x, Call&) {
    Shape shape = target;
    shape.insert(shape.begin(), x.extent(0));
    return build::reshape(x, shape);
  };
}

Forward read_permute(Setup& layer) {
  layer.rearranges_axes();
  Axes order = {0};
  for (const int64_t axis : layer.integers("dims")) order.push_back(static_cast<int>(axis));
  Axes sorted = order;
  std::sort(sorted.begin(), sorted.end());
  if (sorted != identity_order(static_cast<int>(order.size()))) layer.reject("dims");
  return [=](const Expr& x, Call&) {
    check_spatial_rank(x, static_cast<int>(order.size()) - 2);
    return build::transpose(x, order);
  };
}

Forward read_repeat_vector(Setup& layer) {
  return [times = layer.positive("n")](const Expr& x, Call&) {
    check_spatial_rank(x, 0);
    return build::broadcast_to(expand_dims(x, 1), {x.extent(0), times, x.extent(1)});
  };
}

/// ZeroPadding and Cropping. Each takes one number, one for each axis, or a pair for each axis.
Forward read_margins(Setup& layer) {
  const bool crops = layer.type.starts_with("Cropping");
  const std::string_view key = crops ? "cropping" : "padding";
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  Json amounts = layer.given(key) ? layer.get(key) : Json::of(crops && rank == 2 ? 0 : 1);
  if (rank == 1 && amounts.items.size() == 2) amounts = Json::array({amounts});
  if (amounts.is_array() && std::ssize(amounts.items) != rank) layer.reject(key);
  build::Padding padding(rank + 2);
  for (int i = 0; i < rank; ++i) {
    const Json& pair = amounts.is_array() ? amounts.at(i) : amounts;
    const auto side = [&](int end) {
      const Json& amount = pair.items.size() == 2 ? pair.at(end) : pair;
      if (!amount.is_integer() || amount.number < 0) layer.reject(key);
      return static_cast<int64_t>(crops ? -amount.number : amount.number);
    };
    padding[i + 1] = {side(0), side(1)};
  }
  return [=](const Expr& input, Call&) {
    return with_channels_last(input, rank, first, [&](const Expr& x) {
      for (int axis = 1; axis <= rank; ++axis) {
        if (x.extent(axis) + padding[axis].first + padding[axis].second < 1) {
          fail("crops away the whole of {}. Use a larger input", to_string(input.shape()));
        }
      }
      return build::pad(x, padding);
    });
  };
}

Forward read_up_sampling(Setup& layer) {
  const int rank = layer.rank;
  const bool first = layer.channels_first();
  const Shape factors = layer.sizes("size", rank, 2);
  const std::string_view interpolation =
      layer.choice("interpolation", {"nearest", "bilinear", "bicubic", "area", "lanczos3",
                                     "lanczos5", "gaussian", "mitchellcubic"});
  if (interpolation == "nearest") layer.repeats_values();
  ResizeMethod method = ResizeMethod::tensorflow(interpolation);
  if (layer.dialect.corner_bilinear) method.coordinates = Coordinates::asymmetric;
  return [=](const Expr& input, Call&) {
    return with_channels_last(input, rank, first,
                              [&](const Expr& x) { return build::upsample(x, factors, method); });
  };
}

/// Around one layer. Around a whole model it is part of the network: see LayerEntry::time_axes.
Forward read_time_distributed(Setup& layer) {
  Forward inner = layer.inner_layer("layer");
  layer.rearranges_axes();
  return [inner = std::move(inner)](const Expr& x, Call& call) {
    call.recorded = {};
    const Expr y = inner(fold_time(x), call);
    return unfold_time(y, x.extent(0), x.extent(1));
  };
}

}  // namespace

std::span<const LayerRow> reshaping_layers() {
  static constexpr LayerRow kRows[] = {
      {"Flatten", "data_format", read_flatten},
      {"Reshape", "target_shape", read_reshape},
      {"Permute", "dims", read_permute},
      {"RepeatVector", "n", read_repeat_vector},
      {"ZeroPadding1D ZeroPadding2D ZeroPadding3D", "padding data_format", read_margins},
      {"Cropping1D Cropping2D Cropping3D", "cropping data_format", read_margins},
      {"UpSampling1D UpSampling2D UpSampling3D", "size data_format interpolation",
       read_up_sampling},
      {"TimeDistributed", "layer", read_time_distributed},
  };
  return kRows;
}

}  // namespace cnnscope::keras
