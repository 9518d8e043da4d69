#include "kernels/grid.h"

#include <algorithm>

#include "core/shape.h"

namespace cnnscope::kernels {
namespace {

/// With so few channels, copying a window's line to join it costs less than a loop for each tap.
constexpr int64_t kMostCopiedChannels = 4;

}  // namespace

bool Grid::is_pointwise() const {
  return std::all_of(axes.begin(), axes.end(), [](const GridAxis& axis) {
    return axis.taps() == 1 && axis.offsets[0] == 0 && axis.stride == 1 &&
           axis.count == axis.input && axis.count == axis.output;
  });
}

GridWalk::GridWalk(const Grid& grid, const float* input, int64_t in_channels, int64_t out_channels,
                   Options options)
    : grid_(grid),
      input_(input),
      fill_(options.fill),
      in_channels_(in_channels),
      out_channels_(out_channels),
      lines_(grid.axes[0].taps() * grid.axes[1].taps()),
      pointers_(grid.taps() * kTileRows) {
  const GridAxis& x = grid.axes[2];
  if (x.offsets.empty()) return;
  inside_begin_ = ceil_div(-x.offsets.front(), x.stride);
  inside_end_ = std::min(x.count, ceil_div(x.input - x.offsets.back(), x.stride));
  if (options.join && x.offsets.back() - x.offsets.front() + 1 == x.taps()) joinable_ = x.taps();
}

void GridWalk::seek(int64_t position) {
  line_ = position / grid_.axes[2].count;
  x_ = position % grid_.axes[2].count;
  enter_line();
}

void GridWalk::enter_line() {
  const auto& [z, y, x] = grid_.axes;
  const int64_t at_y = line_ % y.count;
  const int64_t at_z = line_ / y.count % z.count;
  const int64_t image = line_ / y.count / z.count;
  line_output_ = (image * z.output + z.first + at_z * z.step) * y.output + y.first + at_y * y.step;
  line_output_ = line_output_ * x.output + x.first;
  auto line = lines_.begin();
  for (const int64_t dz : z.offsets) {
    for (const int64_t dy : y.offsets) {
      const int64_t in_z = at_z * z.stride + dz;
      const int64_t in_y = at_y * y.stride + dy;
      const bool inside = in_z >= 0 && in_z < z.input && in_y >= 0 && in_y < y.input;
      *line++ = inside
                    ? input_ + ((image * z.input + in_z) * y.input + in_y) * x.input * in_channels_
                    : nullptr;
    }
  }
}

void GridWalk::advance(int count) {
  x_ += count;
  if (x_ < grid_.axes[2].count) return;
  x_ = 0;
  if (++line_ < grid_.batch * grid_.axes[0].count * grid_.axes[1].count) enter_line();
}

void GridWalk::point_row(int row) {
  const GridAxis& x = grid_.axes[2];
  const float** column = pointers_.data() + row;
  const int64_t line_step = x.taps() * kTileRows;
  for (const int64_t dx : x.offsets) {
    const int64_t in_x = x_ * x.stride + dx;
    const bool inside = in_x >= 0 && in_x < x.input;
    const int64_t offset = in_x * in_channels_;
    const float** pointer = column;
    for (const float* line : lines_) {
      *pointer = line && inside ? line + offset : padding();
      pointer += line_step;
    }
    column += kTileRows;
  }
}

void GridWalk::point_joined_row(int row) {
  const GridAxis& x = grid_.axes[2];
  const int64_t run = joined_ * in_channels_;
  const int64_t first = (x_ * x.stride + x.offsets[0]) * in_channels_;
  const uint64_t length = x.input * in_channels_;
  const bool inside = x_ >= inside_begin_ && x_ < inside_end_;
  int64_t slot = row;
  for (const float* line : lines_) {
    pointers_[slot] = line && inside ? line + first : padding();
    if (line && !inside) {
      float* const copy = border_.data() + (slot + 1) * run;
      for (int64_t i = 0; i < run; ++i) {
        copy[i] = static_cast<uint64_t>(first + i) < length ? line[first + i] : fill_;
      }
      pointers_[slot] = copy;
    }
    slot += kTileRows;
  }
}

void GridWalk::point_inside() {
  const GridAxis& x = grid_.axes[2];
  const int64_t along = joined_ > 1 ? 1 : x.taps();
  const float** pointer = pointers_.data();
  for (const float* line : lines_) {
    const int64_t row_step = line ? x.stride * in_channels_ : 0;
    for (int64_t tap = 0; tap < along; ++tap, pointer += kTileRows) {
      const float* first = line ? line + x_ * row_step + x.offsets[tap] * in_channels_ : padding();
#pragma GCC unroll 8
      for (int row = 0; row < kTileRows; ++row) pointer[row] = first + row * row_step;
    }
  }
  const int64_t first_row = (line_output_ + x_ * x.step) * out_channels_;
  const int64_t out_step = x.step * out_channels_;
#pragma GCC unroll 8
  for (int row = 0; row < kTileRows; ++row) rows_[row] = first_row + row * out_step;
}

void GridWalk::next_tile(int count) {
  const GridAxis& x = grid_.axes[2];
  const bool inside = count == kTileRows && x_ >= inside_begin_ && x_ + count <= inside_end_;
  const bool unpadded = inside_begin_ <= 0 && inside_end_ == x.count;
  joined_ = inside || unpadded || in_channels_ <= kMostCopiedChannels ? joinable_ : 1;
  taps_ = std::ssize(lines_) * (joined_ > 1 ? 1 : x.taps());
  if (inside) {
    point_inside();
    return advance(count);
  }
  for (int row = 0; row < kTileRows; ++row) {
    rows_[row] = (line_output_ + x_ * x.step) * out_channels_;
    joined_ > 1 ? point_joined_row(row) : point_row(row);
    if (row + 1 < count) advance(1);
  }
  advance(1);
}

void GridWalk::make_border() {
  const bool copies = joinable_ > 1 && in_channels_ <= kMostCopiedChannels;
  border_.assign((1 + (copies ? lines_.size() * kTileRows : 0)) * joinable_ * in_channels_, fill_);
}

}  // namespace cnnscope::kernels
