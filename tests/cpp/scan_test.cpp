#include <algorithm>
#include <numeric>

#include "core/ordered_work.h"
#include "core/random.h"
#include "features/scan/tally.h"
#include "testing.h"

namespace cnnscope {
namespace {

void expect_channel_read(const LayerTally& reading, const Tensor& values, int64_t channel) {
  std::vector<double> column;
  for (int64_t i = channel; i < values.size(); i += values.shape()[1]) {
    column.push_back(values.data()[i]);
  }
  const double mean = std::reduce(column.begin(), column.end()) / std::ssize(column);
  double squares = 0;
  for (const double value : column) squares += (value - mean) * (value - mean);
  const ChannelTally& tally = reading.channels[channel];
  EXPECT_EQ(tally.count, std::ssize(column));
  EXPECT_EQ(tally.zeros, std::ranges::count(column, 0));
  EXPECT_EQ(tally.lowest, std::ranges::min(column));
  EXPECT_EQ(tally.highest, std::ranges::max(column));
  EXPECT_EQ(reading.peaks[channel], std::ranges::max_element(column) - column.begin());
  EXPECT_NEAR(tally.mean, mean, 1e-5);
  EXPECT_NEAR(tally.squares, squares, 1e-5 * squares);
}

void expect_layers_read() {
  for (const int64_t channels : {2, 3, 16, 37}) {
    for (const int64_t positions : {1, 15, 17, 600}) {
      // The clamp makes zeros, and ties for the peak.
      Tensor values = uniform_tensor({positions, channels}, -1, 1, channels + positions);
      for (float& value : values.values()) value = std::clamp(value, 0.F, 0.9F);
      for (int64_t p = 0; p < positions; ++p) values.data()[p * channels + 1] = 0.5;
      const LayerTally reading = tally_layer(values.data(), positions, channels, 7);
      for (int64_t c = 0; c < channels; ++c) expect_channel_read(reading, values, c);
      for (int i = 0; i < kernels::kScanSigns; ++i) {
        EXPECT_EQ(reading.signed_sums[1][i], reading.signed_sums.back()[i] / 2);
      }
    }
  }
}

TEST(ScanReading, EqualsPlainLoops) { testing::on_every_target(expect_layers_read); }

TEST(OrderedWork, KeepsTheOrderAndPassesErrorsOn) {
  const ThreadScope threads(3);
  OrderedWork<int64_t> squares(500, [](int64_t i) { return i * i; });
  for (int64_t i = 0; i < 400; ++i) ASSERT_EQ(squares.next(), i * i);
  OrderedWork<int> failing(9, [](int64_t) -> int { throw Error("no"); });
  EXPECT_THROW(failing.next(), Error);
}

}  // namespace
}  // namespace cnnscope
