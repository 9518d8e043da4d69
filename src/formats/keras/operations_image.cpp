// Operations that change the resolution of maps.
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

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

template <Filter filter>
Expr resize_as_before(const Expr& x, Call& call) {
  check_spatial_rank(x, 2);
  const bool corners = call.flag("align_corners", false);
  const ResizeMethod method =
      tensorflow1_resizing(filter, corners, call.flag("half_pixel_centers", false));
  const Shape size = image_size(call);
  const ResizeAxis axes[] = {{1, size[0]}, {2, size[1]}};
  return build::resize(x, axes, method);
}

}  // namespace

std::span<const OperationRow> image_operations() {
  static constexpr OperationRow kRows[] = {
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
