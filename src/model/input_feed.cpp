// Between pixels and the values of one input.
#include <algorithm>

#include "core/shape.h"
#include "kernels/epilogue.h"
#include "model/feed.h"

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
  return picture_values(picture, layout.channels, fit.place(picture.height, picture.width),
                        fit.resize, fit.fill);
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
