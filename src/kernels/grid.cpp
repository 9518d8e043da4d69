#include "kernels/grid.h"

#include <algorithm>
#include <type_traits>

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
      height_(options.height),
      is_flat_(grid.is_pointwise()),
      lines_(grid.axes[0].taps() * grid.axes[1].taps()),
      pointers_(grid.taps() * height_) {
  const GridAxis& x = grid.axes[2];
  if (x.offsets.empty()) return;
  inside_begin_ = ceil_div(-x.offsets.front(), x.stride);
  inside_end_ = std::min(x.count, ceil_div(x.input - x.offsets.back(), x.stride));
  if (options.join && x.offsets.back() - x.offsets.front() + 1 == x.taps()) joinable_ = x.taps();
}

void GridWalk::seek(int64_t position) {
  if (is_flat_) {
    x_ = position;
    taps_ = 1;
    return;
  }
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
  const int64_t line_step = x.taps() * height_;
  for (const int64_t dx : x.offsets) {
    const int64_t in_x = x_ * x.stride + dx;
    const bool inside = in_x >= 0 && in_x < x.input;
    const int64_t offset = in_x * in_channels_;
    const float** pointer = column;
    for (const float* line : lines_) {
      *pointer = line && inside ? line + offset : padding();
      pointer += line_step;
    }
    column += height_;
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
    slot += height_;
  }
}

template <class Count>
void GridWalk::point_inside(int row, Count rows) {
  const int count = rows;
  const GridAxis& x = grid_.axes[2];
  const int64_t along = joined_ > 1 ? 1 : x.taps();
  const float** pointer = pointers_.data() + row;
  for (const float* line : lines_) {
    const int64_t row_step = line ? x.stride * in_channels_ : 0;
    for (int64_t tap = 0; tap < along; ++tap, pointer += height_) {
      const float* first = line ? line + x_ * row_step + x.offsets[tap] * in_channels_ : padding();
#pragma GCC unroll 12
      for (int i = 0; i < count; ++i) pointer[i] = first + i * row_step;
    }
  }
  const int64_t first_row = (line_output_ + x_ * x.step) * out_channels_;
  const int64_t out_step = x.step * out_channels_;
#pragma GCC unroll 12
  for (int i = 0; i < count; ++i) rows_[row + i] = first_row + i * out_step;
}

void GridWalk::next_tile(int count) {
  if (is_flat_) {
    const int64_t first = x_, last = x_ + count - 1, in = in_channels_, out = out_channels_;
    for (int row = 0; row < height_; ++row) {
      pointers_[row] = input_ + std::min(first + row, last) * in;
      rows_[row] = std::min(first + row, last) * out;
    }
    x_ = last + 1;
    return;
  }
  const GridAxis& x = grid_.axes[2];
  const bool inside = x_ >= inside_begin_ && x_ + count <= inside_end_;
  const bool unpadded = inside_begin_ <= 0 && inside_end_ == x.count;
  joined_ = inside || unpadded || in_channels_ <= kMostCopiedChannels ? joinable_ : 1;
  taps_ = std::ssize(lines_) * (joined_ > 1 ? 1 : x.taps());
  for (int row = 0, run = 0; row < count; row += run) {
    run = x_ < inside_begin_ ? 0 : std::clamp<int64_t>(inside_end_ - x_, 0, count - row);
    if (run == kTileRows) {
      point_inside(row, std::integral_constant<int, kTileRows>());
    } else if (run == kTallTileRows) {
      point_inside(row, std::integral_constant<int, kTallTileRows>());
    } else if (run > 0) {
      point_inside(row, run);
    } else {
      rows_[row] = (line_output_ + x_ * x.step) * out_channels_;
      joined_ > 1 ? point_joined_row(row) : point_row(row);
      run = 1;
    }
    advance(run);
  }
  for (int row = count; row < height_; ++row) {
    rows_[row] = rows_[row - 1];
    for (int64_t i = row; i < taps_ * height_; i += height_) pointers_[i] = pointers_[i - 1];
  }
}

void GridWalk::make_border() {
  const bool copies = joinable_ > 1 && in_channels_ <= kMostCopiedChannels;
  border_.assign((1 + (copies ? lines_.size() * height_ : 0)) * joinable_ * in_channels_, fill_);
}

}  // namespace cnnscope::kernels
