#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cnnscope/affine.h"
#include "cnnscope/tensor.h"
#include "core/box.h"

namespace cnnscope {

/// Where in an input each value of an array lies.
struct Places {
  /// The array's shape.
  Shape shape;
  /// The item of the batch, and then the centre along each spatial axis of the input, in pixels.
  /// Each broadcasts to `shape`, and is NaN for a value that lies nowhere, as a class token does.
  /// One that would be the same everywhere is left empty.
  std::vector<Tensor> coordinates;

  /// How many spatial coordinates are not empty.
  int dimensions() const;
  bool varies_along(int axis) const;
  bool has_place_in(const Box& box) const;

  /// Nothing where a coordinate would need more than `most` values.
  std::optional<Places> reshaped(const Shape& to, int64_t most) const;
  Places transposed(const Axes& order) const;
  /// Position i along `axis` is the old position sources[i], which may be a fraction or outside.
  Places sampled(int axis, std::span<const double> sources) const;
  /// The mean along `axis`, which then has an extent of 1.
  Places averaged(int axis) const;
  /// Parts with no coordinates lie nowhere.
  static Places joined(std::span<const Places> parts, int axis);
};

/// Places that are evenly spaced. It has an entry for each of their coordinates.
struct Cells {
  static std::optional<Cells> of(const Places& places);

  /// Each value's row-major number in `extents`, or -1. It broadcasts to the places' shape, and
  /// is empty past kMostPlaces.
  Tensor numbers() const;

  /// The items, and then the cells along each spatial axis.
  Shape extents;
  /// From cells to the input's pixels.
  std::vector<Affine> to_input;
  /// Which cell each value is in.
  std::vector<Tensor> indices;
};

/// The most values that a coordinate may have. Floats number these exactly.
inline constexpr int64_t kMostPlaces = int64_t{1} << 24;

Tensor broadcast(const Tensor& values, const Shape& shape);

}  // namespace cnnscope
