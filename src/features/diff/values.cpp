#include "features/diff/values.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/shape.h"
#include "core/threads.h"
#include "model/arrays.h"

namespace cnnscope::diffing {
namespace {

constexpr int64_t kSampledValues = 256;
/// Sums are taken block by block, so that they do not depend on the thread count.
constexpr int64_t kValuesInBlock = 1 << 16;
/// Near float32's smallest normal number, values have too few digits to be compared.
constexpr double kSmallestNorm = 1e-30;

struct Sums {
  double a = 0;
  double b = 0;
  double apart = 0;
  float largest = 0;
  float peak = 0;
  int64_t not_finite = 0;

  void add(float x, float y) {
    const double difference = static_cast<double>(x) - y;
    a += static_cast<double>(x) * x;
    b += static_cast<double>(y) * y;
    apart += difference * difference;
    largest = std::max(largest, std::abs(x - y));
    peak = std::max(peak, std::max(std::abs(x), std::abs(y)));
  }

  void add(const Sums& more) {
    a += more.a;
    b += more.b;
    apart += more.apart;
    largest = std::max(largest, more.largest);
    peak = std::max(peak, more.peak);
    not_finite += more.not_finite;
  }

  double finite_error() const {
    return std::sqrt(apart) / std::max(std::sqrt(std::max(a, b)), kSmallestNorm);
  }
};

Sums sums_of(const float* a, const float* b, int64_t count) {
  Sums sums;
  for (int64_t i = 0; i < count; ++i) sums.add(a[i], b[i]);
  if (std::isfinite(sums.apart)) return sums;
  sums = {};
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      sums.add(a[i], b[i]);
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      ++sums.not_finite;
    }
  }
  return sums;
}

AxisOrder sampled_in(const Tensor& stored, const Axes& order) {
  const Shape shape = permuted(stored.shape(), order);
  const Shape strides = permuted(strides_of(stored.shape()), order);
  AxisOrder sampled{order, without_unit_axes(shape)};
  const int64_t size = stored.size();
  for (int64_t i = 0; i < std::min(size, kSampledValues); ++i) {
    // Steps of the golden ratio fall in with no row's or channel's period.
    const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
    const int64_t place = size <= kSampledValues ? i : static_cast<int64_t>(share * size);
    sampled.sample.push_back(stored.data()[offset_of(place, shape, strides)]);
  }
  const float* sample = sampled.sample.data();
  sampled.norm =
      std::max(std::sqrt(sums_of(sample, sample, std::ssize(sampled.sample)).a), kSmallestNorm);
  return sampled;
}

bool may_be_same(const AxisOrder& x, const AxisOrder& y) {
  double allowed = kSameValues * std::max(x.norm, y.norm);
  allowed *= allowed;
  for (size_t i = 0; i < std::min(x.sample.size(), y.sample.size()) && allowed >= 0; ++i) {
    const double difference = static_cast<double>(x.sample[i]) - y.sample[i];
    allowed -= difference * difference;
  }
  return !(allowed < 0);
}

}  // namespace

Tensor dequantized(const Tensor& values, const std::optional<IntegerCodes>& codes) {
  if (!codes || values.type() != DType::float32) return values;
  Tensor real(values.shape());
  std::ranges::transform(values.values(), real.data(), [&](float x) { return codes->decoded(x); });
  return real;
}

Shape without_unit_axes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Values::Values(const LayerValues& layer, bool layout_known) : stored(as_floats(layer.stored)) {
  const int rank = stored.rank();
  std::vector<Axes> seen;
  const auto telling = [&](Axes order) {
    std::erase_if(order, [&](int some) { return stored.shape()[some] == 1; });
    return order;
  };
  const auto read_with_last = [&](int axis) {
    const Axes order =
        rank < 2 ? layer.order : permuted(layer.order, move_axis_order(rank, axis, rank - 1));
    if (std::ranges::count(seen, telling(order)) > 0) return;
    seen.push_back(telling(order));
    orders.push_back(sampled_in(stored, order));
    orders.back().is_natural = seen.back() == telling(layer.order);
  };
  read_with_last(layer.channel_axis);
  read_with_last(rank - 1);
  if (rank > 2) read_with_last(1);
  if (rank > 1 && !layout_known) read_with_last(0);

  const std::vector<float>& sample = orders[0].sample;
  const auto differs = [&](float value) { return std::abs(value - sample[0]) > 0; };
  is_constant = sample.size() == 1 ? sample[0] == 0 : std::ranges::none_of(sample, differs);
  has_negatives = std::ranges::any_of(sample, [](float value) { return value < 0; });
}

Keys Values::keys() const {
  if (is_constant) return {};
  Keys found;
  for (const AxisOrder& order : orders) {
    // Two norms differ by no more than the values do, so they are in one bin or in neighbours.
    const auto bin = std::llround(std::log(order.norm) / (2 * kSameValues));
    const size_t key = (static_cast<size_t>(stored.size()) << 32) + bin;
    found.insert(found.end(), {key, key + 1});
  }
  return found;
}

Alignment align(const Values& a, const Values& b) {
  Alignment best;
  if (a.stored.size() != b.stored.size()) return best;
  for (int i = 0; i < std::ssize(a.orders); ++i) {
    for (int j = 0; j < std::ssize(b.orders); ++j) {
      const AxisOrder& x = a.orders[i];
      const AxisOrder& y = b.orders[j];
      if ((a.has_one_order || b.has_one_order) && !(x.is_natural && y.is_natural)) continue;
      const bool same_shape = x.extents == y.extents;
      if (!same_shape && x.extents.size() == y.extents.size()) continue;
      const Sums sums = sums_of(x.sample.data(), y.sample.data(), std::ssize(x.sample));
      const double error = sums.not_finite > 0 ? kLargestError : sums.finite_error();
      // A less likely order must be clearly better, not just luckier.
      if (error < best.error / 2) best = {error, i, j, same_shape};
    }
  }
  return best;
}

std::optional<Alignment> align_if_same(const Values& a, const Values& b) {
  for (const AxisOrder& x : a.orders) {
    if (std::ranges::none_of(b.orders, [&](const AxisOrder& y) { return may_be_same(x, y); }))
      continue;
    const Alignment alignment = align(a, b);
    return alignment.error <= kSameValues ? std::optional(alignment) : std::nullopt;
  }
  return {};
}

std::pair<Tensor, Tensor> lined_up(const Values& a, const Values& b) {
  const Alignment alignment = align(a, b);
  const Tensor x = transposed(a.stored, a.orders[std::max(alignment.order_a, 0)].axes);
  const Tensor y = transposed(b.stored, b.orders[std::max(alignment.order_b, 0)].axes);
  if (!alignment.comparable()) return {x, y};
  const Shape& shape = x.rank() >= y.rank() ? x.shape() : y.shape();
  return {x.reshaped(shape), y.reshaped(shape)};
}

Tensor stored_like(const Values& a, const Values& b) {
  const Alignment alignment = align(a, b);
  return carried(b.stored, b.orders[alignment.order_b].axes, a.orders[alignment.order_a].axes,
                 a.stored.shape());
}

Tensor carried(const Tensor& values, const Axes& from, const Axes& to, const Shape& shape) {
  return transposed(transposed(values, from).reshaped(permuted(shape, to)), inverse_order(to));
}

Discrepancy measure(const Values& a, const Values& b) {
  if (!align(a, b).comparable()) return {.error = kIncomparable, .comparable = false};
  const auto [x, y] = lined_up(a, b);
  return measure(x, y);
}

Discrepancy measure(const Tensor& a, const Tensor& b) {
  const std::pair both(as_floats(a), as_floats(b));
  const int64_t size = both.first.size();
  std::vector<Sums> blocks(ceil_div(size, kValuesInBlock));
  parallel_for(std::ssize(blocks), [&](int64_t block) {
    const int64_t begin = block * kValuesInBlock;
    blocks[block] = sums_of(both.first.data() + begin, both.second.data() + begin,
                            std::min(kValuesInBlock, size - begin));
  });
  Sums sums;
  for (const Sums& block : blocks) sums.add(block);
  return {sums.not_finite > 0 ? kIncomparable : sums.finite_error(), sums.largest, sums.peak,
          sums.not_finite};
}

double rescaled_error(const Values& a, const Values& b) {
  // A factor for each channel would explain anything about a few positions.
  constexpr int64_t kFewestPositions = 9;
  const auto [x, y] = lined_up(a, b);
  const int64_t channels = x.rank() > 0 ? x.shape().back() : 1;
  if (channels == 0 || x.size() < kFewestPositions * channels) return kIncomparable;
  std::vector<Sums> sums(channels);
  for (int64_t i = 0; i < x.size(); ++i) sums[i % channels].add(x.data()[i], y.data()[i]);
  Sums whole;
  for (const Sums& channel : sums) {
    const double product = std::max((channel.a + channel.b - channel.apart) / 2, 0.0);
    whole.a += channel.a;
    whole.apart += std::max(channel.a - (channel.b > 0 ? product * product / channel.b : 0), 0.0);
  }
  return whole.finite_error();
}

}  // namespace cnnscope::diffing
