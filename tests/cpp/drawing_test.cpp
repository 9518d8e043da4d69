// The drawing kernels against plain loops, and the PNG encoder against a decoder.
#include <algorithm>
#include <cstring>

#include "cnnscope/picture.h"
#include "kernels/levels.h"
#include "kernels/scanlines.h"
#include "render/canvas.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

std::vector<uint8_t> random_bytes(Random& random, int64_t count) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = random.between(0, 255);
  return bytes;
}

Picture decoded(const std::function<void(const ByteSink&)>& encode) {
  std::string file;
  encode([&](std::string_view bytes) { file += bytes; });
  return decode_picture(std::as_bytes(std::span(file)));
}

TEST(Drawing, SumsColumns) {
  on_every_target([] {
    Random random(1);
    for (int trial = 0; trial < 30; ++trial) {
      const int64_t rows = random.between(1, 70);
      const int64_t columns = kernels::kColumnStep * random.between(1, 4);
      const Tensor values = random.tensor({rows, columns});
      Tensor got({4, columns});
      float* const at = got.data();
      kernels::sum_columns(values.data(), rows, columns,
                           {at, at + columns, at + 2 * columns, at + 3 * columns});
      Tensor want({4, columns});
      for (int64_t c = 0; c < columns; ++c) {
        const double first = values.data()[c];
        double sums[4] = {first, first, 0, 0};
        for (int64_t row = 0; row < rows; ++row) {
          const double value = values.data()[row * columns + c];
          sums[0] = std::min(sums[0], value);
          sums[1] = std::max(sums[1], value);
          sums[2] += value - first;
          sums[3] += (value - first) * (value - first);
        }
        for (int i = 0; i < 4; ++i) want.data()[i * columns + c] = static_cast<float>(sums[i]);
      }
      ASSERT_TRUE(close_to(got, want, 2e-6));
    }
  });
}

TEST(Drawing, QuantisesIntoPlanes) {
  on_every_target([] {
    Random random(2);
    for (int trial = 0; trial < 100; ++trial) {
      const int64_t positions = random.between(1, 150);
      const int64_t channels = random.between(1, 40);
      const int64_t stride = positions + random.between(0, 5);
      const Tensor values = random.tensor({positions, channels});
      const Tensor centres = random.tensor({round_up(channels, kernels::kColumnStep)});
      Tensor gains = random.tensor(centres.shape());
      for (float& gain : gains.values()) gain *= 60;
      std::vector<uint8_t> got(channels * stride);
      std::vector<uint8_t> want = got;
      kernels::quantise_to_planes(values.data(), positions, channels,
                                  {centres.data(), gains.data(), 128, 1, 254}, got.data(), stride);
      for (int64_t i = 0; i < values.size(); ++i) {
        const int64_t c = i % channels;
        const float level = (values.data()[i] - centres.data()[c]) * gains.data()[c] + 128;
        want[c * stride + i / channels] = static_cast<uint8_t>(std::clamp(level, 1.0F, 254.0F));
      }
      ASSERT_EQ(got, want);
    }
  });
}

TEST(Drawing, EnlargesTiles) {
  on_every_target([] {
    Random random(3);
    for (int trial = 0; trial < 200; ++trial) {
      const int64_t tiles = random.between(1, 4);
      const int64_t width = random.between(1, 40);
      const int64_t zoom = random.between(1, 20);
      const int64_t gap = random.between(0, 20);
      const auto values = random_bytes(random, tiles * width + kernels::kRowSlack);
      std::vector<uint8_t> want;
      for (int64_t i = 0; i < tiles * width; ++i) {
        want.insert(want.end(), zoom, values[i]);
        if (i % width == width - 1) want.insert(want.end(), gap, 7);
      }
      std::vector<uint8_t> got(want.size() + kernels::kRowSlack);
      kernels::draw_tile_line({values.data(), width, tiles, width, zoom, gap, 7}, got.data());
      got.resize(want.size());
      ASSERT_EQ(got, want);
    }
  });
}

// Covers subtract_left and encode_bytes, whose plain twin is the decoder.
TEST(Drawing, PngsDecodeToTheirPixels) {
  on_every_target([] {
    Random random(4);
    const Palette greys = colour_map("gray");
    for (int trial = 0; trial < 40; ++trial) {
      const int64_t depth = random.chance() ? 1 : 3;
      PngSource source{trial == 0 ? 1500 : random.between(1, 20),
                       trial == 0 ? 500 : random.between(1, 700)};
      if (depth == 1) source.palette = greys;
      const int64_t row = source.width * depth;
      const int64_t longest_run = int64_t{1} << random.between(0, 10);
      std::vector<uint8_t> pixels;
      while (std::ssize(pixels) < source.height * row) {
        pixels.insert(pixels.end(), random.between(1, longest_run), random.between(0, 255));
      }
      for (int64_t y = 0; y < source.height; ++y) {
        source.fresh.push_back(y == 0 || random.chance());
        if (!source.fresh[y]) std::memcpy(&pixels[y * row], &pixels[(y - 1) * row], row);
      }
      source.paint = [&](int64_t top, std::span<uint8_t* const> rows) {
        for (int64_t y = 0; y < std::ssize(rows); ++y) {
          if (rows[y]) std::memcpy(rows[y], &pixels[(top + y) * row], row);
        }
      };
      const Picture picture = decoded([&](const ByteSink& sink) { encode_png(source, sink); });
      std::vector<uint8_t> got(source.height * row);
      for (size_t i = 0; i < got.size(); ++i) got[i] = picture.row(0)[i * 3 / depth];
      pixels.resize(got.size());
      ASSERT_EQ(got, pixels);
    }
  });
}

TEST(Drawing, CanvasClipsAndMixesPicturesWithIndices) {
  const Picture photograph(1, 2, 3);
  std::memcpy(photograph.row(0), "abcdef", 6);
  Canvas canvas(4, 4, colour_map("gray"), '.');
  canvas.fill({-5, -5, 7, 7}, '#');
  canvas.picture(1, 1, photograph, 2);
  const Picture picture = decoded([&](const ByteSink& sink) { canvas.encode(sink); });
  EXPECT_EQ(std::string(picture.row(0), picture.row(4)),
            "######......"
            "###abcabcdef"
            "...abcabcdef"
            "............");
}

TEST(Drawing, TextIsSpelledOutAndShortened) {
  EXPECT_EQ(TextLine("猫", Font::title).glyphs, TextLine("<U+732B>", Font::title).glyphs);
  const TextLine wanted("ab…yz", Font::body);
  EXPECT_EQ(TextLine("abmmmmmmyz", Font::body, wanted.width).glyphs, wanted.glyphs);
}

}  // namespace
}  // namespace cnnscope::testing
