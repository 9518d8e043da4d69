#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace cnnscope::kernels {

/// Rows in a register tile. Two FMA ports with a latency of four need eight independent sums, and
/// six rows by two vectors is the largest tile that 16 registers hold.
inline constexpr int kTileRows = 6;
/// A shorter tile for what is left over. Any shorter would wait on the latency and gain nothing.
inline constexpr int kShortTileRows = 4;
/// For results of at most half a tile's vectors, which leave room for twice the rows.
inline constexpr int kTallTileRows = 12;

/// How many of the `left` rows the next tile takes, so that any even count is covered exactly.
constexpr int next_tile_rows(int64_t left) {
  if (left <= kTileRows) return static_cast<int>(left);
  return left <= 2 * kShortTileRows ? kShortTileRows : kTileRows;
}

/// Window positions along one axis. Position i reads the inputs at i * stride + offsets, where
/// anything outside the input is padding, and gives the output at first + i * step.
struct GridAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t count = 1;
  int64_t stride = 1;
  int64_t first = 0;
  int64_t step = 1;
  /// Ascending and evenly spaced.
  std::vector<int64_t> offsets = {0};

  int64_t taps() const { return static_cast<int64_t>(offsets.size()); }
};

/// Window positions over a channels-last array. Unused leading axes keep their defaults. An
/// ordinary window is one grid. A strided transposed convolution is several, which interleave.
struct Grid {
  int64_t batch = 1;
  std::array<GridAxis, 3> axes;

  int64_t positions() const { return batch * axes[0].count * axes[1].count * axes[2].count; }
  int64_t taps() const { return axes[0].taps() * axes[1].taps() * axes[2].taps(); }
  int64_t input_positions() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  /// Every output position reads the same position of the input, and no other.
  bool is_pointwise() const;
};

/// Steps through a grid a tile at a time, with a table of pointers to what each window reads, so
/// that no patch is ever copied.
class GridWalk {
 public:
  struct Options {
    /// What the padding reads as.
    float fill = 0;
    /// Taps that lie side by side in memory may become one longer tap.
    bool join = false;
    /// The rows of a tile: kTileRows or kTallTileRows.
    int height = kTileRows;
  };

  GridWalk(const Grid& grid, const float* input, int64_t in_channels, int64_t out_channels,
           Options options);

  void seek(int64_t position);
  /// Moves on by `count` positions, at most the height. The rest of the tile repeats the last.
  void next_tile(int count);

  int height() const { return height_; }
  /// A pointer for each row of the tile, for each tap.
  const float* const* pointers() const { return pointers_.data(); }
  int64_t taps() const { return taps_; }
  /// How many of the grid's taps each of these stands for.
  int64_t joined() const { return joined_; }
  /// Where each row's result starts in the output.
  const int64_t* rows() const { return rows_.data(); }

 private:
  /// What one tap in the padding reads.
  const float* padding() {
    if (border_.empty()) make_border();
    return border_.data();
  }
  void make_border();
  void enter_line();
  void advance(int count);
  /// Points at some rows from `row` on, whose windows are inside along the line.
  template <class Count>
  void point_inside(int row, Count rows);
  void point_row(int row);
  void point_joined_row(int row);

  const Grid& grid_;
  const float* input_;
  float fill_;
  int64_t in_channels_;
  int64_t out_channels_;
  int height_;
  /// The positions of a pointwise grid are taken as one line.
  bool is_flat_;
  int64_t joinable_ = 1;
  /// The positions of a line whose taps along it are all inside.
  int64_t inside_begin_ = 0;
  int64_t inside_end_ = 0;

  int64_t line_ = 0;
  int64_t x_ = 0;
  /// The output position of the start of the next position's line.
  int64_t line_output_ = 0;
  /// For each tap of the outer axes, the input line that the next position reads, or null.
  std::vector<const float*> lines_;

  /// Made when the padding is first met: one joined tap of it, and then room for a tile's copies.
  std::vector<float> border_;
  std::vector<const float*> pointers_;
  std::array<int64_t, kTallTileRows> rows_{};
  int64_t taps_ = 0;
  int64_t joined_ = 1;
};

}  // namespace cnnscope::kernels
