// Between pixels and the values of one input.
#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "kernels/epilogue.h"
#include "model/feed.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

/// function(value, channel) of each value, with channels last.
template <class Function>
Tensor mapped_by_channel(const Tensor& values, const Function& function) {
  Tensor result(values.shape());
  const int64_t channels = values.shape().back();
  for (int64_t i = 0; i < values.size(); i += channels) {
    for (int64_t c = 0; c < channels; ++c) result.data()[i + c] = function(values.data()[i + c], c);
  }
  return result;
}

Tensor with_red_and_blue(const Tensor& values, bool swapped) {
  if (!swapped) return values;
  Tensor result(values.shape(), values.values());
  for (int64_t i = 0; i < result.size(); i += result.shape().back()) {
    std::swap(result.data()[i], result.data()[i + 2]);
  }
  return result;
}

}  // namespace

Tensor InputFeed::resized(const Picture& picture) const {
  const Fit& fit = preprocessing.fit;
  Tensor pixels = picture_values(picture, layout.channels, fit.place(picture.height, picture.width),
                                 fit.resize, fit.fill);
  if (!masks.empty()) paint_masks(pixels, {picture.height, picture.width}, mean_colour(pixels));
  return pixels;
}

std::vector<float> InputFeed::mean_colour(const Tensor& pixels) const {
  std::vector<float> colour = preprocessing.mean;
  if (preprocessing.bgr) std::swap(colour[0], colour[2]);
  if (std::ranges::count(colour, 0) < std::ssize(colour)) return colour;
  const LayerStatistics statistics = measure_channels(pixels);
  for (size_t c = 0; c < colour.size(); ++c)
    colour[c] = static_cast<float>(statistics.channels[c].mean);
  return colour;
}

void InputFeed::paint_masks(Tensor& values, const Shape& picture,
                            std::span<const float> colour) const {
  const std::vector<Affine> way = to_picture(picture);
  for (const std::array<double, 4>& mask : masks) {
    if (mask[0] >= picture[1] || mask[1] >= picture[0] || mask[2] <= 0 || mask[3] <= 0) {
      fail("the mask {:g} lies outside its {} by {} pixels. Give X0,Y0,X1,Y1", fmt::join(mask, ","),
           picture[1], picture[0]);
    }
    // Every pixel that it touches, so that no edge of what it hides is left.
    const auto span = [&](size_t axis) {
      const auto edge = [&](double place) {
        return way[axis].inverse()(std::clamp(place, 0.0, 1.0 * picture[axis]));
      };
      return Interval{std::llround(std::floor(edge(mask[1 - axis]) + 1e-6)),
                      std::llround(std::ceil(edge(mask[3 - axis]) - 1e-6)) - 1}
          .clipped(layout.extents[axis]);
    };
    const Interval down = span(0);
    const Interval across = span(1);
    for (int64_t y = down.first; y <= down.last; ++y) {
      for (int64_t x = across.first; x <= across.last; ++x)
        std::ranges::copy(colour, values.data() + (y * layout.extents[1] + x) * layout.channels);
    }
  }
}

std::vector<Affine> InputFeed::to_picture(const Shape& picture) const {
  std::vector<Affine> way(picture.size());
  if (!is_picture) return way;
  const Placement fitted = preprocessing.fit.place(picture[0], picture[1]);
  for (size_t axis = 0; axis < 2; ++axis) {
    const double zoom = 1.0 * picture[axis] / fitted.scaled[axis];
    way[axis] = {zoom, zoom * fitted.first[axis]};
  }
  return way;
}

Tensor InputFeed::fed(Tensor pixels) const {
  pixels = with_red_and_blue(pixels, preprocessing.bgr);
  std::vector<float> shift;
  std::vector<float> scale;
  for (int64_t c = 0; c < layout.channels; ++c) {
    shift.push_back(-preprocessing.mean[c]);
    scale.push_back(1 / preprocessing.std[c]);
  }
  using Kind = kernels::Stage::Kind;
  const kernels::Stage stages[] = {{Kind::add_channel, shift.data()},
                                   {Kind::scale_channel, scale.data()},
                                   {.target = pixels.data()}};
  kernels::apply_epilogue(pixels.values(), layout.channels, stages);
  return layout.stored(stacked(std::vector(layout.batch, pixels)));
}

Tensor InputFeed::red_first(const Tensor& stored) const {
  return with_red_and_blue(layout.arranged(stored), preprocessing.bgr);
}

Tensor InputFeed::to_pixels(const Tensor& stored) const {
  const auto unscaled = [&](float x, int64_t c) {
    return x * preprocessing.std[c] + preprocessing.mean[c];
  };
  return with_red_and_blue(mapped_by_channel(layout.arranged(stored), unscaled), preprocessing.bgr);
}

Tensor InputFeed::from_pixels(const Tensor& pixels) const {
  const auto scaled = [&](float x, int64_t c) {
    return (x - preprocessing.mean[c]) / preprocessing.std[c];
  };
  return layout.stored(mapped_by_channel(with_red_and_blue(pixels, preprocessing.bgr), scaled));
}

Tensor InputFeed::by_pixels(const Tensor& gradient) const {
  const auto chained = [&](float g, int64_t c) { return g / preprocessing.std[c]; };
  return with_red_and_blue(mapped_by_channel(layout.arranged(gradient), chained),
                           preprocessing.bgr);
}

InputFeed InputFeed::reshaped(int64_t batch, const Shape& size) const {
  Shape shape = size;
  if (layout.batch_axis == 0) shape.insert(shape.begin(), batch);
  if (layout.channel_axis >= 0) shape.insert(shape.begin() + layout.channel_axis, layout.channels);
  InputFeed other = *this;
  other.layout = {shape, identity_order(rank_of(shape)), layout.channel_axis,
                  layout.batch_axis == 0 ? batch : -1};
  return other;
}

}  // namespace cnnscope
