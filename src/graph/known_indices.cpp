#include "graph/known_indices.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope::build {
namespace {

Tensor index_values(const Expr& indices) {
  if (element_count(indices.shape()) > limits::kSpatialExtent) {
    fail<LimitError>("it takes more than {} indices", limits::kSpatialExtent);
  }
  return as_float(indices).values();
}

int64_t checked_index(float index, int64_t extent) {
  const auto limit = static_cast<double>(extent);
  if (!(index >= -limit && index < limit)) fail("index {} is outside an axis of {}", index, extent);
  if (index >= 0x1p24F || index <= -0x1p24F) fail<LimitError>("index {} has been rounded", index);
  const auto whole = static_cast<int64_t>(index);
  return whole < 0 ? whole + extent : whole;
}

Expr taken(const Expr& x, int axis, const std::vector<int64_t>& positions) {
  if (positions.size() > 1) return resample(x, {gather_map(axis, x.extent(axis), positions)});
  return slice(x, axis, positions.empty() ? 0 : positions[0], std::ssize(positions));
}

}  // namespace

Expr take_known(const Expr& x, const Expr& indices, int axis) {
  const Tensor values = index_values(indices);
  std::vector<int64_t> positions;
  for (const float index : values.values()) {
    positions.push_back(checked_index(index, x.extent(axis)));
  }
  return taken(x, axis, positions);
}

// The data's leading axes become blocks for as long as the picks repeat along them. Writing to
// `y[..., 0:2]` is exported with an index for every value, and this leaves two.
KnownRows::KnownRows(const Shape& data, std::vector<int64_t> picked, int64_t count, int64_t width)
    : picked_(std::move(picked)), count_(count), width_(width) {
  for (const int64_t extent : data) {
    const int64_t picks = std::ssize(picked_);
    if (picks == 0 || extent == 0 || count_ % extent != 0 || picks % extent != 0) return;
    const int64_t period = picks / extent;
    const auto repeats = [&](int64_t row, int64_t next) { return next == row + count_ / extent; };
    if (!std::equal(picked_.begin(), picked_.end() - period, picked_.begin() + period, repeats))
      return;
    picked_.resize(period);
    count_ /= extent;
    blocks_ *= extent;
  }
}

KnownRows KnownRows::by_element(const Shape& data, const Expr& indices, int axis) {
  const Tensor values = index_values(indices);
  Shape strides = broadcast_strides(data, data);
  const int64_t stride = std::exchange(strides[axis], 0);
  std::vector<int64_t> picked(values.size());
  for (int64_t i = 0; i < values.size(); ++i) {
    picked[i] = offset_of(i, values.shape(), strides) +
                checked_index(values.data()[i], data[axis]) * stride;
  }
  return {data, std::move(picked), element_count(data), 1};
}

KnownRows KnownRows::by_coordinates(const Shape& data, const Expr& indices, int batch_axes) {
  const Tensor values = index_values(indices);
  const int end = batch_axes + static_cast<int>(indices.extent(-1));
  const int64_t per_batch = element_count(values.shape(), batch_axes, values.rank() - 1);
  std::vector<int64_t> picked(values.size() / indices.extent(-1));
  const float* coordinate = values.data();
  for (int64_t i = 0; i < std::ssize(picked); ++i) {
    picked[i] = i / per_batch;
    for (int axis = batch_axes; axis < end; ++axis) {
      picked[i] = picked[i] * data[axis] + checked_index(*coordinate++, data[axis]);
    }
  }
  return {data, std::move(picked), element_count(data, 0, end),
          element_count(data, end, rank_of(data))};
}

Expr KnownRows::gathered(const Expr& x) const {
  return taken(reshape(x, {blocks_, count_, width_}), 1, picked_);
}

// This is a gather from the data followed by the updates.
Expr KnownRows::overwritten(const Expr& x, const Expr& updates) const {
  check_mapped_extent(count_);
  std::vector<int64_t> sources(count_);
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t i = 0; i < std::ssize(picked_); ++i) sources[picked_[i]] = count_ + i;
  const Expr both[] = {reshape(x, {blocks_, count_, width_}),
                       reshape(updates, {blocks_, std::ssize(picked_), width_})};
  return reshape(taken(concatenate(both, 1), 1, sources), x.shape());
}

}  // namespace cnnscope::build
