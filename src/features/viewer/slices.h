#pragma once

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "cnnscope/layer.h"
#include "core/shape.h"
#include "model/layout.h"
#include "model/statistics.h"

namespace cnnscope {

/// Values with any number of spatial axes, seen as slices of (height, width, channels).
struct Slices {
  /// `spatial` is (spatial..., channels).
  explicit Slices(Tensor spatial) : values(std::move(spatial)), shape(values.shape()) {
    if (shape.size() < 3) shape.insert(shape.begin(), 3 - shape.size(), 1);
    count = element_count(shape, 0, rank_of(shape) - 3);
    shape.erase(shape.begin(), shape.end() - 3);
  }

  /// The nearest that there is.
  Tensor operator[](int64_t slice) const {
    const int64_t first = std::clamp<int64_t>(slice, 0, count - 1) * element_count(shape);
    return Tensor::borrow(shape, values.data() + first, std::make_shared<Tensor>(values));
  }
  Tensor middle() const { return (*this)[count / 2]; }

  Tensor values;
  Shape shape;
  int64_t count;
};

/// The batch's first item, without a copy.
inline Slices slices_of(const MapLayout& layout, const LayerValues& layer) {
  const auto batch = std::make_shared<Tensor>(layout.arranged(layer.stored));
  return Slices(
      Tensor::borrow({batch->shape().begin() + 1, batch->shape().end()}, batch->data(), batch));
}

/// The counts that the page warns of. One position cannot show that a channel is dead.
inline nlohmann::json describe_faults(const MapLayout& layout, const LayerStatistics& statistics) {
  const int64_t dead = std::ranges::count(statistics.channels, ChannelStatistics::Kind::dead,
                                          &ChannelStatistics::kind);
  return {{"dead", layout.positions == 1 ? 0 : dead},
          {"nonFinite", statistics.nans + statistics.infinities}};
}

}  // namespace cnnscope
