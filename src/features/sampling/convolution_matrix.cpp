#include "features/sampling/convolution_matrix.h"

#include <array>
#include <limits>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "ops/convolution.h"

namespace cnnscope {
namespace {

/// Calls visit(row, entries) for each row, on several threads. entries(use) calls use(column,
/// value) for each of that row's entries.
template <class Visit>
void for_each_matrix_row(const ConvolutionShape& c, const Tensor& kernel, const Visit& visit) {
  const int64_t filters = c.output.back();
  const int64_t inputs = c.inputs();
  parallel_ranges(c.positions(), kernel.size(), [&](int64_t begin, int64_t end) {
    std::vector<ConvolutionShape::TapPosition> taps_read;
    for (int64_t at = begin; at < end; ++at) {
      c.find_taps(at, taps_read);
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t first_channel = filter / c.outputs() * inputs;
        visit(at * filters + filter, [&](const auto& use) {
          for (const auto& [tap, position] : taps_read) {
            for (int64_t i = 0; i < inputs; ++i) {
              const float weight = kernel.data()[(tap * inputs + i) * filters + filter];
              if (weight != 0) use(position * c.input.back() + first_channel + i, weight);
            }
          }
        });
      }
    }
  });
}

}  // namespace

ConvolutionShape::ConvolutionShape(Shape input_shape, Shape kernel_shape, Window sliding,
                                   int64_t group_count)
    : input(std::move(input_shape)),
      kernel(std::move(kernel_shape)),
      window(std::move(sliding)),
      groups(group_count),
      output(prim::Convolution({window, groups, false, identity_order(rank_of(kernel))})
                 .output_shape(std::vector{input, kernel})) {}

int64_t ConvolutionShape::positions() const {
  return element_count(output, 0, rank_of(output) - 1);
}

int64_t ConvolutionShape::taps() const { return element_count(kernel, 0, rank_of(kernel) - 2); }

void ConvolutionShape::find_taps(int64_t output_position,
                                 std::vector<TapPosition>& taps_read) const {
  std::array<int64_t, 3> starts = {};
  for (size_t i = window.size(); i-- > 0; output_position /= output[i + 1]) {
    starts[i] = window[i].start(output_position % output[i + 1]);
  }
  taps_read.assign(1, {0, output_position});
  for (size_t i = 0; i < window.size(); ++i) {
    const int64_t outer_count = std::ssize(taps_read);
    for (int64_t j = 0; j < outer_count; ++j) {
      const TapPosition outer = taps_read[j];
      for (int64_t tap = 0; tap < window[i].size; ++tap) {
        const int64_t at = starts[i] + tap * window[i].dilation;
        if (at < 0 || at >= input[i + 1]) continue;
        taps_read.push_back({outer.tap * window[i].size + tap, outer.position * input[i + 1] + at});
      }
    }
    taps_read.erase(taps_read.begin(), taps_read.begin() + outer_count);
  }
}

ops::SparseMatrix convolution_matrix(const ConvolutionShape& shape, const Tensor& kernel) {
  ops::SparseMatrix matrix{element_count(shape.output), element_count(shape.input)};
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (matrix.columns > kMost || matrix.rows > kMost / shape.depth()) {
    fail("a matrix of {} by {} with {} entries a row is past the limit of {} entries or columns",
         matrix.rows, matrix.columns, shape.depth(), kMost);
  }
  matrix.starts = Tensor({matrix.rows + 1}, DType::int32);
  int32_t* starts = matrix.starts.indices();
  starts[0] = 0;
  for_each_matrix_row(shape, kernel, [&](int64_t row, const auto& entries) {
    int32_t count = 0;
    entries([&](int64_t, float) { ++count; });
    starts[row + 1] = count;
  });
  std::partial_sum(starts, starts + matrix.rows + 1, starts);
  matrix.indices = Tensor({starts[matrix.rows]}, DType::int32);
  matrix.values = Tensor({starts[matrix.rows]});
  for_each_matrix_row(shape, kernel, [&](int64_t row, const auto& entries) {
    int32_t* index = matrix.indices.indices() + starts[row];
    float* value = matrix.values.data() + starts[row];
    entries([&](int64_t column, float weight) {
      *index++ = static_cast<int32_t>(column);
      *value++ = weight;
    });
  });
  return matrix;
}

ops::SparseMatrix ops::conv_matrix(const Tensor& kernel, const Shape& input_shape,
                                   const ConvOptions& options) {
  return within("conv_matrix", [&] {
    const ThreadScope scope(options.threads);
    return convolution_matrix({input_shape, kernel.shape(), options}, kernel);
  });
}

}  // namespace cnnscope
