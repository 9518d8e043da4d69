#include "graph/places.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/shape.h"
#include "ops/movement.h"

namespace cnnscope {
namespace {

bool same_place(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::abs(a - b) <= 1e-3F + 3e-7F * std::abs(a);
}

/// The values along one axis, with every other axis held still.
struct Run {
  float* first;
  int64_t stride;
  int64_t count;

  float& operator[](int64_t i) const { return first[i * stride]; }
  double step() const { return (static_cast<double>((*this)[count - 1]) - *first) / (count - 1); }
  bool is_even() const {
    for (int64_t i = 0; i < count; ++i) {
      if (!(std::abs((*this)[i] - *first - i * step()) <= 1e-3 + 0.2 * std::abs(step())))
        return false;
    }
    return true;
  }
};

Run run_of(Tensor& values, int axis, int64_t number) {
  const int64_t inner = element_count(values.shape(), axis + 1, values.rank());
  const int64_t count = values.shape()[axis];
  return {values.data() + number / inner * inner * count + number % inner, inner, count};
}

/// Has `fill` make each run of `count` values from the old run.
template <class Fill>
Tensor with_runs(Tensor values, int axis, int64_t count, const Fill& fill) {
  Shape shape = values.shape();
  shape[axis] = count;
  Tensor result(shape);
  for (int64_t i = 0; i < values.size() / values.shape()[axis]; ++i) {
    fill(run_of(values, axis, i), run_of(result, axis, i));
  }
  return result;
}

/// Without the axes along which it stays the same. Empty where it is the same everywhere.
Tensor compressed(Tensor values) {
  const auto all = values.values();
  const auto known = std::ranges::find_if(all, [](float x) { return !std::isnan(x); });
  if (std::all_of(known, all.end(),
                  [&](float x) { return std::isnan(x) || same_place(x, *known); })) {
    return {};
  }
  for (int axis = values.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = values.shape()[axis];
    bool same = extent > 1;
    for (int64_t i = 0; same && i < values.size() / extent; ++i) {
      const Run run = run_of(values, axis, i);
      for (int64_t j = 1; same && j < extent; ++j) same = same_place(run[j], run[0]);
    }
    if (same) values = with_runs(values, axis, 1, [](Run from, Run to) { to[0] = from[0]; });
  }
  return values;
}

template <class Fill>
Places with_axis(Places places, int axis, int64_t count, const Fill& fill) {
  for (Tensor& values : places.coordinates) {
    if (!values || values.shape()[axis] == 1) continue;
    const bool fits = values.size() / values.shape()[axis] * count <= kMostPlaces;
    values = fits ? compressed(with_runs(values, axis, count, fill)) : Tensor();
  }
  places.shape[axis] = count;
  return places;
}

/// The axis that a coordinate has to itself and climbs in equal stairs, and their length.
std::pair<int, int64_t> stairs_of(const Places& places, size_t which) {
  const Tensor& values = places.coordinates[which];
  const auto axis =
      static_cast<int>(std::ranges::find(values.shape(), values.size()) - values.shape().begin());
  if (axis == values.rank()) return {};
  for (const Tensor& other : places.coordinates) {
    if (other && &other != &values && other.shape()[axis] > 1) return {};
  }
  const float* x = values.data();
  int64_t length = 1;
  while (same_place(x[length], x[0])) ++length;
  for (int64_t i = 0; length > 1 && i < values.size(); ++i) {
    const int64_t stair = i / length;
    if (!same_place(x[i], x[0] + static_cast<float>(stair) * (x[length] - x[0]))) return {};
  }
  return {axis, length > 1 ? length : 0};
}

/// A pixel shuffle gives one place to several neighbours, which share out its cell. Along the last
/// axis alone, such stairs are a position's channels instead.
void share_out_stairs(Places& places) {
  std::vector<std::pair<int, int64_t>> stairs(places.coordinates.size());
  int count = 0;
  for (size_t i = 1; i < stairs.size(); ++i) {
    if (places.coordinates[i]) stairs[i] = stairs_of(places, i);
    count += stairs[i].second > 0 ? 1 : 0;
  }
  for (size_t i = 1; i < stairs.size(); ++i) {
    const auto [axis, length] = stairs[i];
    if (length == 0 || (count == 1 && axis + 1 == rank_of(places.shape))) continue;
    const float* x = places.coordinates[i].data();
    const double step = (x[length] - x[0]) / static_cast<double>(length);
    Tensor even(places.coordinates[i].shape());
    for (int64_t j = 0; j < even.size(); ++j)
      even.data()[j] = static_cast<float>(x[0] + step * (j - (length - 1) / 2.0));
    places.coordinates[i] = even;
  }
}

Tensor joined_coordinate(std::span<const Places> parts, size_t which, int axis) {
  const int rank = rank_of(parts[0].shape);
  std::vector<Tensor> known;
  Shape common(rank, 1);
  bool varies = false;
  for (const Places& part : parts) {
    if (part.coordinates.empty() || !part.coordinates[which]) continue;
    Shape shape = known.emplace_back(part.coordinates[which]).shape();
    varies |= std::exchange(shape[axis], 1) > 1;
    common = broadcast_shapes(common, shape);
  }
  if (known.empty()) return {};
  const auto is_first = [&](const Tensor& other) {
    return other.shape() == known[0].shape() &&
           std::ranges::equal(other.values(), known[0].values(), same_place);
  };
  if (!varies && std::ranges::all_of(known, is_first)) return known[0];

  // Channels are last in memory. Where they are joined, each position gets the mean of its parts'.
  const bool joins_channels = !varies && axis == rank - 1;
  std::vector<Tensor> pieces;
  int64_t total = 0;
  for (const Places& part : parts) {
    common[axis] = joins_channels ? 1 : part.shape[axis];
    if ((total += element_count(common)) > kMostPlaces) return {};
    const bool has = !part.coordinates.empty() && part.coordinates[which];
    pieces.push_back(has ? broadcast(part.coordinates[which], common)
                         : Tensor::filled(common, NAN));
  }
  const Tensor whole = evaluate(prim::Concatenate(axis), pieces);
  return joins_channels ? Places{whole.shape(), {whole}}.averaged(axis).coordinates[0]
                        : compressed(whole);
}

}  // namespace

Tensor broadcast(const Tensor& values, const Shape& shape) {
  return values.shape() == shape ? values : evaluate(prim::Broadcast(shape), {&values, 1});
}

int Places::dimensions() const {
  int count = 0;
  for (size_t i = 1; i < coordinates.size(); ++i) count += coordinates[i] ? 1 : 0;
  return count;
}

bool Places::varies_along(int axis) const {
  return std::ranges::any_of(coordinates,
                             [&](const Tensor& x) { return x && x.shape()[axis] > 1; });
}

bool Places::has_place_in(const Box& box) const {
  for (const Tensor& values : std::span(coordinates).subspan(1)) {
    if (!values) continue;
    Shape first;
    Shape size;
    for (int axis = 0; axis < values.rank(); ++axis) {
      const Interval part =
          values.shape()[axis] > 1 ? box[axis].clipped(shape[axis]) : Interval{0, 0};
      first.push_back(part.first);
      size.push_back(part.size());
    }
    const Shape strides = strides_of(values.shape());
    const float* corner =
        values.data() + std::inner_product(first.begin(), first.end(), strides.begin(), int64_t{0});
    for (int64_t i = 0; i < element_count(size); ++i) {
      if (!std::isnan(corner[offset_of(i, size, strides)])) return true;
    }
  }
  return false;
}

std::optional<Places> Places::reshaped(const Shape& to, int64_t most) const {
  if (to == shape) return *this;
  Places result{to, coordinates};
  const std::vector<prim::AxisGroup> groups = prim::reshape_groups(shape, to);
  for (Tensor& values : result.coordinates) {
    if (!values) continue;
    Shape before = values.shape();
    Shape after(to.size(), 1);
    for (const prim::AxisGroup& group : groups) {
      if (std::ranges::none_of(group.from, [&](int axis) { return before[axis] > 1; })) continue;
      for (const int axis : group.from) before[axis] = shape[axis];
      for (const int axis : group.to) after[axis] = to[axis];
    }
    if (element_count(before) > std::max(most, values.size())) return {};
    values = compressed(broadcast(values, before).reshaped(after));
  }
  share_out_stairs(result);
  return result;
}

Places Places::transposed(const Axes& order) const {
  Places result{permuted(shape, order), coordinates};
  for (Tensor& values : result.coordinates) {
    if (values) values = cnnscope::transposed(values, order);
  }
  return result;
}

Places Places::sampled(int axis, std::span<const double> sources) const {
  return with_axis(*this, axis, std::ssize(sources), [&](Run from, Run to) {
    // Evenly spaced places go on between and beyond their ends, as into padding.
    const bool is_even = from.is_even();
    const double step = from.step();
    for (int64_t i = 0; i < to.count; ++i) {
      const double nearest = std::floor(sources[i] + 0.5);
      to[i] = is_even ? static_cast<float>(from[0] + step * sources[i])
              : nearest >= 0 && nearest < from.count ? from[static_cast<int64_t>(nearest)]
                                                     : NAN;
    }
  });
}

Places Places::averaged(int axis) const {
  return with_axis(*this, axis, 1, [](Run from, Run to) {
    double sum = 0;
    double count = 0;
    for (int64_t i = 0; i < from.count; ++i) {
      if (std::isnan(from[i])) continue;
      sum += from[i];
      ++count;
    }
    to[0] = count > 0 ? static_cast<float>(sum / count) : NAN;
  });
}

Places Places::joined(std::span<const Places> parts, int axis) {
  Places result{parts[0].shape};
  result.shape[axis] = 0;
  size_t count = 0;
  for (const Places& part : parts) {
    result.shape[axis] += part.shape[axis];
    count = std::max(count, part.coordinates.size());
  }
  for (size_t i = 0; i < count; ++i)
    result.coordinates.push_back(joined_coordinate(parts, i, axis));
  return result;
}

std::optional<Cells> Cells::of(const Places& places) {
  Cells cells;
  for (const Tensor& values : places.coordinates) {
    int64_t& extent = cells.extents.emplace_back(1);
    Affine& to_input = cells.to_input.emplace_back();
    Tensor& indices = cells.indices.emplace_back();
    if (!values) continue;
    float lowest = INFINITY;
    float highest = -INFINITY;
    for (const float x : values.values()) {
      lowest = std::fmin(lowest, x);
      highest = std::fmax(highest, x);
    }
    float second = highest;
    for (const float x : values.values()) {
      if (x < second && !same_place(x, lowest)) second = x;
    }
    const double steps = std::round((highest - lowest) / (second - lowest));
    if (!(steps < static_cast<double>(values.size()))) return {};
    extent += static_cast<int64_t>(steps);
    const double step = (highest - lowest) / steps;
    to_input = {step, lowest - step / 2};
    indices = Tensor(values.shape());
    for (int64_t i = 0; i < values.size(); ++i) {
      const double cell = (values.data()[i] - lowest) / step;
      indices.data()[i] = static_cast<float>(std::round(cell));
      if (std::abs(cell - indices.data()[i]) > 0.25) return {};
    }
  }
  return cells;
}

Tensor Cells::numbers() const {
  Shape shape;
  double count = 1;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i]) shape = broadcast_shapes(shape, indices[i].shape());
    count *= static_cast<double>(extents[i]);
  }
  if (element_count(shape) > kMostPlaces || count > kMostPlaces) return {};
  Tensor result = Tensor::filled(shape, 0);
  for (size_t i = 0; i < indices.size(); ++i) {
    if (!indices[i]) continue;
    const Tensor along = broadcast(indices[i], shape);
    const auto extent = static_cast<float>(extents[i]);
    std::ranges::transform(result.values(), along.values(), result.data(),
                           [&](float outer, float cell) { return outer * extent + cell; });
  }
  for (float& number : result.values()) number = std::isnan(number) ? -1 : number;
  return result;
}

}  // namespace cnnscope
