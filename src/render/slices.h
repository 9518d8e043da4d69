#pragma once

#include <algorithm>

#include "cnnscope/layer.h"
#include "core/shape.h"
#include "model/layout.h"

namespace cnnscope {

/// Values with any number of spatial axes, seen as slices of (height, width, channels).
struct Slices {
  /// `spatial` is (spatial..., channels).
  explicit Slices(Tensor spatial) : values(std::move(spatial)), shape(values.shape()) {
    if (shape.size() < 3) shape.insert(shape.begin(), 3 - shape.size(), 1);
    count = element_count(shape, 0, rank_of(shape) - 3);
    shape.erase(shape.begin(), shape.end() - 3);
  }
  /// The batch's first item, without a copy.
  Slices(const Layout& layout, const LayerValues& layer)
      : Slices(batch_item(layout.arranged(layer.stored))) {}

  /// The nearest that there is.
  Tensor operator[](int64_t slice) const {
    return batch_item(values.reshaped({count, shape[0], shape[1], shape[2]}),
                      std::clamp<int64_t>(slice, 0, count - 1));
  }
  Tensor middle() const { return (*this)[count / 2]; }

  Tensor values;
  Shape shape;
  int64_t count;
};

}  // namespace cnnscope
