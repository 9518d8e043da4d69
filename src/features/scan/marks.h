#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/box.h"

// Finds a small thing that is stamped on many pictures, from their pixels alone.
namespace cnnscope {

/// Pixels as (height, width, channels), read with an offset.
struct ShiftedPicture {
  Tensor pixels;
  int64_t down = 0;
  int64_t across = 0;
};

/// Differences between neighbouring pixels in a box, as (height, width, 2, channels): downwards and
/// to the right. They are 0 beyond the picture.
std::vector<float> edges_in(const ShiftedPicture& picture, const Box& box);

struct Mark {
  Box box;
  /// The pictures' mean edges there.
  std::vector<float> edges;
  /// The share of the edges' energy there that the pictures have in common.
  double agreement = 0;
  /// It is a speck or a straight line, as the outline of any larger thing has.
  bool is_slight = false;
};

/// The strongest mark that the pictures share and that reaches into `near`.
std::optional<Mark> shared_mark(std::span<const ShiftedPicture> pictures, const Box& near);

/// A plain bar has no edges inside. This extends the box over what is the same in the marked
/// pictures, and unlike the others.
Box grown_over_fill(Box box, std::span<const Tensor> marked, std::span<const Tensor> others);

/// Moves the picture by up to `reach` pixels to where it best shows the mark. Returns whether it
/// shows it there.
bool align_to(const Mark& mark, ShiftedPicture& picture, int64_t reach);

}  // namespace cnnscope
