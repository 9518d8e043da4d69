#include "ops/strided.h"

#include <algorithm>

#include "core/shape.h"
#include "core/threads.h"
#include "kernels/transpose.h"

namespace cnnscope::prim {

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
  while (loop.shape.size() < 2) {
    for (Shape* list : {&loop.shape, &loop.first, &loop.second}) list->insert(list->begin(), 1);
  }
  return loop;
}

void strided_copy(const Shape& shape, const float* from, const Shape& from_strides, float* to,
                  const Shape& to_strides) {
  if (element_count(shape) == 0) return;
  StridedLoop loop = StridedLoop{shape, from_strides, to_strides}.simplified();
  // The copy is a stack of matrices, whose columns are contiguous in the output.
  if (loop.second.back() != 1) {
    for (Shape* list : {&loop.shape, &loop.first, &loop.second}) list->push_back(1);
  }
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

  constexpr int64_t kBlockValues = 8192;
  const int64_t rows = loop.shape[outer];
  const int64_t columns = loop.shape.back();
  const int64_t least_rows = loop.first.back() == 1 ? 1 : std::min<int64_t>(rows, 64);
  const int64_t block_columns = std::min(columns, round_up(kBlockValues / least_rows, 16));
  const int64_t block_rows = std::max(least_rows, kBlockValues / block_columns / 16 * 16);
  const int64_t across = ceil_div(columns, block_columns);
  const int64_t blocks = across * ceil_div(rows, block_rows);
  const std::span<const int64_t> stack(loop.shape.data(), outer);
  const auto copy_block = [&](int64_t index) {
    const int64_t row = index % blocks / across * block_rows;
    const int64_t column = index % across * block_columns;
    const float* source = from + offset_of(index / blocks, stack, loop.first) +
                          row * loop.first[outer] + column * loop.first.back();
    kernels::copy_matrix(
        {source, loop.first[outer], loop.first.back()}, std::min(block_rows, rows - row),
        std::min(block_columns, columns - column),
        to + offset_of(index / blocks, stack, loop.second) + row * loop.second[outer] + column,
        loop.second[outer]);
  };
  parallel_ranges(element_count(stack) * blocks, rows * columns / blocks,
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
