#include <algorithm>
#include <cstring>

#include "core/shape.h"
#include "core/threads.h"
#include "kernels/convolution.h"
#include "kernels/transpose.h"

namespace cnnscope::kernels {

void pack_panel(const Convolution& convolution, const WeightView& weights, int64_t group,
                int64_t first, int64_t count, float* panel) {
  const int64_t width = round_up(count, vector_shape().lanes);
  const int64_t inputs = convolution.inputs;
  const int64_t taps = std::ssize(weights.taps);
  if (width != count) std::fill_n(panel, taps * inputs * width, 0.F);
  const int64_t origin = group * weights.group_stride + first * weights.output_stride;

  // PyTorch's layout has all of one output's weights together, with the taps innermost. Turning
  // those runs over whole is several times quicker than picking single values from them.
  const int64_t run = weights.input_stride;
  const int64_t reach = taps == 0 ? 0 : std::ranges::max(weights.taps) + 1;
  if (weights.output_stride != 1 && run > 1 && run <= 2 * taps && reach <= run) {
    constexpr int64_t kInputsAtOnce = 16;
    std::vector<float> turned(kInputsAtOnce * run * count);
    for (int64_t input = 0; input < inputs; input += kInputsAtOnce) {
      const int64_t some = std::min(kInputsAtOnce, inputs - input);
      copy_matrix({weights.at(origin + input * run), 1, weights.output_stride},
                  (some - 1) * run + reach, count, turned.data(), count);
      for (int64_t tap = 0; tap < taps; ++tap) {
        copy_matrix({turned.data() + weights.taps[tap] * count, run * count, 1}, some, count,
                    panel + (tap * inputs + input) * width, width);
      }
    }
    return;
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    copy_matrix({weights.at(origin + weights.taps[tap]), run, weights.output_stride}, inputs, count,
                panel + tap * inputs * width, width);
  }
}

Tensor pack_panels(const Convolution& convolution, const WeightView& weights) {
  const VectorShape vectors = vector_shape();
  const int64_t depth = convolution.depth();
  const int64_t padded = round_up(convolution.outputs, vectors.lanes);
  const int64_t panels = ceil_div(convolution.outputs, vectors.panel_width);
  Tensor packed(Shape{convolution.groups, padded, depth});
  parallel_ranges(convolution.groups * panels, depth * vectors.panel_width,
                  [&](int64_t begin, int64_t end) {
                    for (int64_t index = begin; index < end; ++index) {
                      const int64_t group = index / panels;
                      const int64_t first = index % panels * vectors.panel_width;
                      pack_panel(convolution, weights, group, first,
                                 std::min(vectors.panel_width, convolution.outputs - first),
                                 packed.data() + (group * padded + first) * depth);
                    }
                  });
  return packed;
}

}  // namespace cnnscope::kernels
