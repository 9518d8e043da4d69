#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace cnnscope::kernels {

struct Tap {
  int64_t index;
  float weight;
};

/// For each output position along an axis, the input positions that it sums.
class TapTable {
 public:
  /// Adds a tap to the output position being built.
  void add(int64_t index, float weight) { taps_.push_back({index, weight}); }
  void finish_output() { ends_.push_back(static_cast<int64_t>(taps_.size())); }

  int64_t outputs() const { return static_cast<int64_t>(ends_.size()) - 1; }
  std::span<const Tap> operator[](int64_t output) const {
    return {taps_.data() + ends_[output], taps_.data() + ends_[output + 1]};
  }

 private:
  std::vector<Tap> taps_;
  std::vector<int64_t> ends_ = {0};
};

/// out[0, count) = the sum over taps of weight * source[index * stride + (0, count)].
/// A single tap of weight 1 copies exactly, and no taps give zeros.
void blend_rows(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
                float* out);

/// Applies `table` to a row of positions that hold `width` values each.
void resample_row(const float* source, const TapTable& table, int64_t width, float* out);

void widen_bytes(const uint8_t* bytes, int64_t count, float* out);

/// To whole numbers from 0 to 255, with halves rounded up.
void round_to_bytes(float* values, int64_t count);

}  // namespace cnnscope::kernels
