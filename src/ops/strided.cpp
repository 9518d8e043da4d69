#include "ops/strided.h"

#include <algorithm>

#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope::prim {
namespace {

void add_unit_axis(StridedLoop& loop, int place) {
  for (Shape* list : {&loop.shape, &loop.first, &loop.second})
    list->insert(list->begin() + place, 1);
}

/// If one side has 2 to 4 planes that alternate on the other, takes their axes out of the loop,
/// and puts the axis along the planes last.
kernels::Interleaving take_interleaving(StridedLoop& loop, bool separates) {
  const Shape& packed = separates ? loop.first : loop.second;
  const Shape& planar = separates ? loop.second : loop.first;
  const int along = static_cast<int>(std::ranges::find(planar, 1) - planar.begin());
  if (along == rank_of(planar) || packed[along] < 2 || packed[along] > 4) return {};
  kernels::Interleaving found{1, {}, separates};
  Axes others = move_axis_order(rank_of(planar), along, rank_of(planar) - 1);
  while (found.ways < packed[along]) {
    const int axis = static_cast<int>(std::ranges::find(packed, found.ways) - packed.begin());
    if (axis == rank_of(packed) || loop.shape[axis] == 1 ||
        found.ways * loop.shape[axis] > packed[along]) {
      return {};
    }
    for (int way = found.ways; way < found.ways * loop.shape[axis]; ++way) {
      found.planes[way] = found.planes[way - found.ways] + planar[axis];
    }
    found.ways *= static_cast<int>(loop.shape[axis]);
    std::erase(others, axis);
  }
  loop = {permuted(loop.shape, others), permuted(loop.first, others),
          permuted(loop.second, others)};
  if (others.size() == 1) add_unit_axis(loop, 0);
  return found;
}

/// Makes the last two axes a matrix whose columns are contiguous in the output.
void choose_matrix(StridedLoop& loop) {
  if (loop.second.back() != 1) add_unit_axis(loop, rank_of(loop.shape));
  const int outer = rank_of(loop.shape) - 2;
  // Its rows run along the source's contiguous axis where that makes it a plain transposition,
  // and along the longest axis where the matrices would otherwise be tiny.
  int row_axis = outer;
  for (int axis = 0; axis < outer; ++axis) {
    if (loop.shape[row_axis] < 8 && loop.shape[axis] > loop.shape[row_axis] &&
        loop.shape.back() < 64) {
      row_axis = axis;
    }
  }
  for (int axis = 0; axis <= outer; ++axis) {
    if (loop.first.back() != 1 && loop.first[axis] == 1 && loop.shape[axis] >= 4) row_axis = axis;
  }
  for (Shape* list : {&loop.shape, &loop.first, &loop.second}) {
    std::swap((*list)[row_axis], (*list)[outer]);
  }
}

}  // namespace

StridedLoop StridedLoop::simplified() const {
  StridedLoop loop;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!loop.shape.empty() && loop.first.back() == first[axis] * shape[axis] &&
        loop.second.back() == second[axis] * shape[axis]) {
      loop.shape.back() *= shape[axis];
      loop.first.back() = first[axis];
      loop.second.back() = second[axis];
    } else {
      loop.shape.push_back(shape[axis]);
      loop.first.push_back(first[axis]);
      loop.second.push_back(second[axis]);
    }
  }
  while (loop.shape.size() < 2) add_unit_axis(loop, 0);
  return loop;
}

StridedCopy::StridedCopy(const Shape& shape, const Shape& from_strides, const Shape& to_strides)
    : loop_(StridedLoop{shape, from_strides, to_strides}.simplified()) {
  if (element_count(shape) == 0) return;
  interleaving_ = take_interleaving(loop_, true);
  if (interleaving_.ways == 0) interleaving_ = take_interleaving(loop_, false);
  if (interleaving_.ways == 0) choose_matrix(loop_);
}

void StridedCopy::operator()(const float* from, float* to) const {
  if (element_count(loop_.shape) == 0) return;
  constexpr int64_t kBlockValues = 8192;
  const int outer = rank_of(loop_.shape) - 2;
  const int64_t rows = loop_.shape[outer];
  const int64_t columns = loop_.shape.back();
  const bool turns = interleaving_.ways == 0 && loop_.first.back() != 1;
  const int64_t least_rows = turns ? std::min<int64_t>(rows, 64) : 1;
  const int64_t block_columns = std::min(columns, round_up(kBlockValues / least_rows, 16));
  const std::span<const int64_t> stack(loop_.shape.data(), outer);
  // Where the matrices' rows alternate in the output, a block goes through all of the matrices.
  // Otherwise threads would write to the same cache lines.
  const int64_t matrices = element_count(stack);
  const bool alternate = std::all_of(loop_.second.begin(), loop_.second.begin() + outer,
                                     [&](int64_t stride) { return stride < loop_.second[outer]; });
  const int64_t row_values = block_columns * (alternate ? matrices : 1);
  const int64_t block_rows = std::max({least_rows, kBlockValues / row_values / 16 * 16,
                                       int64_t{matrices > 1 && alternate ? 16 : 1}});
  const int64_t across = ceil_div(columns, block_columns);
  const int64_t blocks = across * ceil_div(rows, block_rows);
  const auto copy_block = [&](int64_t index) {
    const int64_t matrix = alternate ? index % matrices : index / blocks;
    const int64_t block = alternate ? index / matrices : index % blocks;
    const int64_t row = block / across * block_rows;
    const int64_t column = block % across * block_columns;
    const auto offset = [&](const Shape& strides) {
      return offset_of(matrix, stack, strides) + row * strides[outer] + column * strides.back();
    };
    const float* source = from + offset(loop_.first);
    float* target = to + offset(loop_.second);
    const int64_t height = std::min(block_rows, rows - row);
    const int64_t width = std::min(block_columns, columns - column);
    if (interleaving_.ways > 0) {
      return kernels::copy_interleaved(interleaving_, height, width, source, loop_.first[outer],
                                       target, loop_.second[outer]);
    }
    kernels::copy_matrix({source, loop_.first[outer], loop_.first.back()}, height, width, target,
                         loop_.second[outer]);
  };
  parallel_ranges(matrices * blocks, std::max(interleaving_.ways, 1) * rows * columns / blocks,
                  [&](int64_t begin, int64_t end) {
                    for (int64_t index = begin; index < end; ++index) copy_block(index);
                  });
}

void fill(Tensor& tensor, float value) {
  parallel_ranges(tensor.size(), 1, [&](int64_t begin, int64_t end) {
    // The compiler turns only a literal zero into memset.
    if (value == 0) return std::fill(tensor.data() + begin, tensor.data() + end, 0.F);
    std::fill(tensor.data() + begin, tensor.data() + end, value);
  });
}

bool keeps_memory_order(const Shape& shape, const Axes& order) {
  Axes moved = order;
  std::erase_if(moved, [&](int axis) { return shape[axis] == 1; });
  return std::is_sorted(moved.begin(), moved.end());
}

}  // namespace cnnscope::prim
