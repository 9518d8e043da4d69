#include "model/components.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/convolution.h"

namespace cnnscope {
namespace {

/// More directions are followed than are wanted, which is what makes a few rounds enough.
constexpr int64_t kFollowed = 16;
constexpr int kRounds = 8;
constexpr int kSmallRounds = 400;

Tensor product(const Tensor& a, const Tensor& b) {
  return evaluate(prim::MatMul(), std::array{a, b});
}
Tensor turned(const Tensor& matrix) { return transposed(matrix, {1, 0}); }

/// Gram-Schmidt on the rows. One with nothing of its own left becomes zero.
Tensor orthonormal(Tensor rows) {
  const int64_t size = rows.shape()[1];
  const auto dot = [&](const float* a, const float* b) {
    return std::inner_product(a, a + size, b, 0.0);
  };
  for (float* row = rows.data(); row < rows.data() + rows.size(); row += size) {
    const double before = dot(row, row);
    for (const float* earlier = rows.data(); earlier < row; earlier += size) {
      const auto shared = static_cast<float>(dot(row, earlier));
      for (int64_t i = 0; i < size; ++i) row[i] -= shared * earlier[i];
    }
    const double after = dot(row, row);
    const auto scale = static_cast<float>(after > 1e-11 * before ? 1 / std::sqrt(after) : 0);
    for (int64_t i = 0; i < size; ++i) row[i] *= scale;
  }
  return rows;
}

/// Rows that `apply`, a symmetric matrix, stretches most.
template <class Apply>
Tensor leading_directions(int64_t count, int64_t size, int rounds, const Apply& apply) {
  Tensor rows({count, size});
  std::minstd_rand random(1);
  for (float& value : rows.values()) value = static_cast<float>(random() % 2001) - 1000;
  rows = orthonormal(rows);
  for (int round = 0; round < rounds; ++round) rows = orthonormal(apply(rows));
  return rows;
}

}  // namespace

Components principal_components(const Tensor& values, const LayerStatistics& statistics,
                                int64_t count) {
  const int64_t channels = values.shape().back();
  const int64_t positions = values.size() / channels;
  const double range = std::max(1.0 * statistics.highest - statistics.lowest, 1e-30);
  Tensor centred({positions, channels});
  double total = 0;
  for (int64_t i = 0; i < centred.size(); i += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      const ChannelStatistics& channel = statistics.channels[c];
      const double value = (values.data()[i + c] - channel.mean) / range;
      const bool counts = std::isfinite(value) && channel.kind == ChannelStatistics::Kind::varying;
      centred.data()[i + c] = counts ? static_cast<float>(value) : 0;
      total += counts ? value * value : 0;
    }
  }
  const auto scores = [&](const Tensor& rows) { return turned(product(centred, turned(rows))); };
  const int64_t followed = std::min(kFollowed, channels);
  const Tensor rough =
      scores(leading_directions(followed, channels, kRounds, [&](const Tensor& rows) {
        return product(scores(rows), centred);
      }));
  const Tensor small = product(rough, turned(rough));
  Tensor best =
      product(leading_directions(count, followed, kSmallRounds,
                                 [&](const Tensor& rows) { return product(rows, small); }),
              rough);
  const double held = std::inner_product(best.data(), best.data() + best.size(), best.data(), 0.0);
  for (int64_t i = 0; i < count; ++i) {
    const std::span row = best.values().subspan(i * positions, positions);
    const auto [lowest, highest] = std::ranges::minmax(row);
    const auto scale = static_cast<float>(-lowest > highest ? -range : range);
    for (float& value : row) value *= scale;
  }
  return {best, total > 0 ? held / total : 0};
}

}  // namespace cnnscope
