#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace cnnscope {

struct Rgb {
  uint8_t red = 0;
  uint8_t green = 0;
  uint8_t blue = 0;
};

/// A picture that is painted a band at a time, so that it never exists whole.
struct PngSource {
  int64_t height = 0;
  int64_t width = 0;
  /// With a palette a pixel is one index; without, three bytes of RGB.
  std::span<const Rgb> palette;
  /// For each row, whether it may differ from the row above. Empty means that all may.
  std::vector<bool> fresh;
  /// Fills the rows from `top` on, but for the null ones, which are not fresh. Called from several
  /// threads at once.
  std::function<void(int64_t top, std::span<uint8_t* const> rows)> paint;
};

using ByteSink = std::function<void(std::string_view)>;

/// The bytes do not depend on the number of threads.
void encode_png(const PngSource& source, const ByteSink& sink);

/// Whether encode_png wrote the file that starts with these 64 bytes.
bool is_own_png(std::string_view start);

}  // namespace cnnscope
