#include "formats/keras/tables.h"
#include "graph/sampling.h"

namespace cnnscope::keras {
namespace {

/// A layer that only needs a factor for each spatial axis.
Forward with_factors(Setup& layer, std::function<Expr(const Expr&, const Shape&)> apply) {
  return [apply = std::move(apply), rank = layer.rank, first = layer.channels_first(),
          factors = layer.sizes("size", layer.rank, 2)](const Expr& input, Call&) {
    return with_channels_last(input, rank, first, [&](const Expr& x) { return apply(x, factors); });
  };
}

Forward read_nearest_unpooling(Setup& layer) {
  return with_factors(layer,
                      [](const Expr& x, const Shape& size) { return build::upsample(x, size); });
}

Forward read_bed_of_nails(Setup& layer) { return with_factors(layer, build::bed_of_nails); }

Forward read_pixel_shuffle(Setup& layer) {
  const auto move =
      layer.type.starts_with("PixelShuffle") ? build::depth_to_space : build::space_to_depth;
  const build::BlockOrder order = layer.choice("order", {"tensorflow", "pytorch"}) == "pytorch"
                                      ? build::BlockOrder::channel_major
                                      : build::BlockOrder::block_major;
  return with_factors(layer,
                      [=](const Expr& x, const Shape& size) { return move(x, size, order); });
}

/// Takes values and their switches. Given one array, it pools that first to get both.
Forward read_max_unpooling(Setup& layer) {
  const Shape size = layer.sizes("pool_size", layer.rank, 2);
  const Shape strides = layer.given("strides") ? layer.sizes("strides", layer.rank) : size;
  Window window;
  for (int i = 0; i < layer.rank; ++i) window.push_back({size[i], strides[i]});
  return [window](const Expr& x, Call& call) {
    const std::vector<Expr> inputs = call.inputs();
    if (inputs.size() > 2) fail("takes values and switches, not {} inputs", inputs.size());
    const bool pools = inputs.size() == 1;
    const Shape unpooled = pools ? x.shape() : windowed_shape(window, x.shape(), true);
    const build::SwitchStrides numbering = build::plane_numbering(unpooled);
    const Expr switches = pools ? build::max_pool_switches(x, window, numbering) : inputs[1];
    return build::max_unpool(pools ? build::max_pool(x, window) : x, switches, window, unpooled,
                             numbering);
  };
}

}  // namespace

std::span<const LayerRow> unpooling_layers() {
  static constexpr LayerRow kRows[] = {
      {"NearestUnpooling1D NearestUnpooling2D NearestUnpooling3D", "size data_format",
       read_nearest_unpooling},
      {"BedOfNailsUnpooling1D BedOfNailsUnpooling2D BedOfNailsUnpooling3D", "size data_format",
       read_bed_of_nails},
      {"MaxUnpooling1D MaxUnpooling2D MaxUnpooling3D", "pool_size strides", read_max_unpooling},
      {"PixelShuffle1D PixelShuffle2D PixelShuffle3D PixelUnshuffle1D PixelUnshuffle2D "
       "PixelUnshuffle3D",
       "size order data_format", read_pixel_shuffle},
  };
  return kRows;
}

}  // namespace cnnscope::keras
