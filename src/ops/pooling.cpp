#include "ops/pooling.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/channelwise.h"
#include "ops/strided.h"
#include "ops/window_grid.h"

namespace cnnscope::prim {
namespace {

Shape pooled_shape(const Window& window, const Shape& input) {
  if (window.empty()) fail("pooling needs a spatial axis");
  return windowed_shape(window, input);
}

/// One more than the largest switch.
int64_t switch_limit(const Switching& s) {
  if (s.numbering.size() != s.unpooled.size()) {
    fail("switches are numbered over {} axes, not {}", s.numbering.size(), s.unpooled.size());
  }
  int64_t limit = 1;
  for (size_t axis = 0; axis < s.unpooled.size(); ++axis) {
    limit += (s.unpooled[axis] - 1) * s.numbering[axis];
  }
  if (limit > std::numeric_limits<int32_t>::max()) {
    fail("{} has too many positions to number in 32 bits", to_string(s.unpooled));
  }
  return element_count(s.unpooled) == 0 ? 0 : limit;
}

void check_switched(const Switching& s, const Shape& pooled) {
  switch_limit(s);
  if (pooled.size() != s.window.size() + 2 || pooled.size() != s.unpooled.size() ||
      pooled[0] != s.unpooled[0] || pooled.back() != s.unpooled.back()) {
    fail("{} is not a {}-D pooling of {}", to_string(pooled), s.window.size(),
         to_string(s.unpooled));
  }
}

[[noreturn]] void bad_switch(const Switching& s, int32_t number) {
  fail("switch {} is out of range: an output of shape {} has positions 0 to {}", number,
       to_string(s.unpooled), switch_limit(s) - 1);
}

/// Calls visit(pooled offset, unpooled offset) for each switch, in order.
template <class Visit>
void for_each_switch(const Switching& s, const Tensor& switches, const Visit& visit) {
  const int32_t* numbers = switches.indices();
  const int64_t limit = switch_limit(s);
  const Shape pooled_strides = strides_of(switches.shape());
  const Shape strides = strides_of(s.unpooled);
  for (int64_t i = 0; i < switches.size(); ++i) {
    if (numbers[i] < 0 || numbers[i] >= limit) bad_switch(s, numbers[i]);
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const int64_t steps =
          s.numbering[axis] != 0 ? numbers[i] / s.numbering[axis] : i / pooled_strides[axis];
      offset += steps % s.unpooled[axis] * strides[axis];
    }
    visit(i, offset);
  }
}

/// Unpools a band of the output at a time, while it is in the cache, from the windows that cover
/// it. Returns false if that missed a value, whose switch must lie outside its own window.
template <class Put>
bool unpool_by_bands(const Switching& s, const Tensor& values, const Tensor& switches, Tensor& out,
                     const Put& put) {
  if (s.numbering != plane_numbering(s.unpooled) || values.size() == 0) return false;
  const Shape& pooled = values.shape();
  const int64_t channels = pooled.back();
  const int64_t slice = s.numbering[1];
  const int64_t pooled_slice = values.size() / pooled[0] / pooled[1];
  const WindowAxis& axis = s.window[0];
  // Windows that overlap two bands are read twice, so those need longer bands.
  const int64_t least = axis.span() > axis.stride ? 4 * axis.span() : 1;
  const int64_t height = round_up(std::max(least, 16384 / (slice * channels)), axis.stride);
  const int64_t bands = ceil_div(s.unpooled[1], height);
  std::atomic<int64_t> placed = 0;
  parallel_for(pooled[0] * bands, [&](int64_t task) {
    const int64_t image = task / bands;
    const Interval band =
        Interval{task % bands * height, (task % bands + 1) * height - 1}.clipped(s.unpooled[1]);
    const Interval windows = axis.covering(band).clipped(pooled[1]);
    const int64_t first = band.first * slice;
    const uint64_t positions = band.size() * slice;
    float* const to = out.data() + (image * s.unpooled[1] * slice + first) * channels;
    std::fill_n(to, positions * channels, 0.F);
    int64_t missed = 0;
    const int64_t begin = (image * pooled[1] + windows.first) * pooled_slice;
    for (int64_t row = begin; row < begin + windows.size() * pooled_slice; row += channels) {
      const int32_t* numbers = switches.indices() + row;
      const float* from = values.data() + row;
      for (int64_t c = 0; c < channels; ++c) {
        const uint64_t position = numbers[c] - first;
        if (position < positions) {
          put(to[position * channels + c], from[c]);
        } else {
          ++missed;
        }
      }
    }
    placed += windows.size() * pooled_slice - missed;
  });
  return placed == values.size();
}

}  // namespace

Shape plane_numbering(const Shape& unpooled) {
  if (unpooled.size() < 3) fail("{} has no spatial axis", to_string(unpooled));
  Shape numbering = strides_of({unpooled.begin(), unpooled.end() - 1});
  numbering[0] = 0;
  numbering.push_back(0);
  return numbering;
}

Shape MaxPool::output_shape(std::span<const Shape> inputs) const {
  return pooled_shape(window_, inputs[0]);
}

Kernel MaxPool::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [grid = forward_phase(window_, site.inputs[0], site.output).grid](auto inputs,
                                                                           auto epilogue, Tensor&) {
    kernels::max_pool(grid, inputs[0].shape().back(), inputs[0].data(), epilogue);
  };
}

std::optional<WindowAxis> MaxPool::row_window(const Site&, Usage) const {
  return window_.empty() ? std::optional<WindowAxis>() : window_[0];
}

StripKernel MaxPool::prepare_strips(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [this, grid = forward_phase(window_, site.inputs[0], site.output).grid,
          channels = site.output.back()](auto inputs, auto strip, auto epilogue) {
    kernels::max_pool(strip_grid(grid, window_.size(), 1, strip), channels, inputs[0], epilogue);
  };
}

std::optional<ValueId> MaxPool::gradient(Backward& backward, int) const {
  const Shape& unpooled = backward.site.inputs[0];
  const Switching switching{window_, unpooled, plane_numbering(unpooled)};
  const ValueId switches = backward.apply<MaxPoolSwitches>({backward.inputs[0]}, switching);
  return backward.apply<Unpool>({backward.incoming, switches}, switching, Unpool::Overlap::add);
}

Box MaxPool::reads(const Site&, int, const Box& box) const { return windowed_reads(window_, box); }

Shape MaxPoolSwitches::output_shape(std::span<const Shape> inputs) const {
  switch_limit(s_);
  Shape output = pooled_shape(s_.window, inputs[0]);
  if (with_maxima_) output.insert(output.begin(), 2);
  return output;
}

Kernel MaxPoolSwitches::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  kernels::SwitchNumbering numbering = {s_.numbering[0]};
  std::copy_backward(s_.numbering.begin() + 1, s_.numbering.end(), numbering.end());
  const Shape pooled = pooled_shape(s_.window, site.inputs[0]);
  return [this, numbering, grid = forward_phase(s_.window, site.inputs[0], pooled).grid](
             auto inputs, auto, Tensor& out) {
    kernels::max_pool_switches(grid, out.shape().back(), inputs[0].data(), numbering, out.indices(),
                               with_maxima_ ? out.data() + out.size() / 2 : nullptr);
  };
}

std::optional<ValueId> MaxPoolSwitches::gradient(Backward&, int) const { return {}; }

Box MaxPoolSwitches::reads(const Site&, int, const Box& box) const {
  return windowed_reads(s_.window, {box.begin() + (with_maxima_ ? 1 : 0), box.end()});
}

Shape Unpool::output_shape(std::span<const Shape> inputs) const {
  if (inputs[0] != inputs[1]) {
    fail("values of shape {} need switches of that shape, not {}", to_string(inputs[0]),
         to_string(inputs[1]));
  }
  check_switched(s_, inputs[0]);
  return s_.unpooled;
}

Kernel Unpool::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    const auto unpool = [&](const auto& put) {
      if (unpool_by_bands(s_, inputs[0], inputs[1], out, put)) return;
      fill(out, 0);
      for_each_switch(s_, inputs[1],
                      [&](int64_t i, int64_t at) { put(out.data()[at], inputs[0].data()[i]); });
    };
    if (overlap_ == Overlap::add) {
      unpool([](float& to, float value) { to += value; });
    } else {
      unpool([](float& to, float value) { to = value; });
    }
  };
}

std::optional<ValueId> Unpool::gradient(Backward& backward, int input) const {
  if (input != 0) return {};
  return backward.apply<PickSwitched>({backward.incoming, backward.inputs[1]}, s_);
}

Box Unpool::reads(const Site&, int, const Box& box) const {
  return windowed_reads(s_.window, box, true);
}

Shape PickSwitched::output_shape(std::span<const Shape> inputs) const {
  if (inputs[0] != s_.unpooled) {
    fail("the switches are for shape {}, not {}", to_string(s_.unpooled), to_string(inputs[0]));
  }
  check_switched(s_, inputs[1]);
  return inputs[1];
}

Kernel PickSwitched::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    const float* from = inputs[0].data();
    float* to = out.data();
    for_each_switch(s_, inputs[1], [=](int64_t i, int64_t at) { to[i] = from[at]; });
  };
}

std::optional<ValueId> PickSwitched::gradient(Backward& backward, int input) const {
  if (input != 0) return {};
  return backward.apply<Unpool>({backward.incoming, backward.inputs[1]}, s_, Unpool::Overlap::add);
}

Box PickSwitched::reads(const Site&, int input, const Box& box) const {
  return input == 0 ? windowed_reads(s_.window, box) : box;
}

}  // namespace cnnscope::prim
