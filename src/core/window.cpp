#include "core/window.h"

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope {

void WindowAxis::check() const {
  constexpr int64_t kMost = limits::kSpatialExtent;
  for (const auto& [name, value] :
       {std::pair{"size", size}, {"stride", stride}, {"dilation", dilation}}) {
    if (value < 1 || value > kMost) {
      fail("a window's {} must be from 1 to {}, not {}", name, kMost, value);
    }
  }
  for (const int64_t value : {span(), pad_begin, pad_end}) {
    if (value < -kMost || value > kMost) {
      fail<LimitError>("a window's reach or padding of {} is past the limit of {}", value, kMost);
    }
  }
}

int64_t WindowAxis::output_extent(int64_t input) const {
  check();
  const int64_t room = input + pad_begin + pad_end - span();
  int64_t extent = (ceil ? ceil_div(room, stride) : floor_div(room, stride)) + 1;
  if (ceil && start(extent - 1) >= input) --extent;
  if (extent < 1 || input < 1) {
    fail("a window of {} does not fit an axis of {} with padding {}. Use a larger input", span(),
         input, pad_begin + pad_end);
  }
  return extent;
}

int64_t WindowAxis::transposed_extent(int64_t input) const {
  check();
  const int64_t extent = (input - 1) * stride + span() - pad_begin - pad_end;
  if (extent < 1 || input < 1) {
    fail("padding of {} leaves no output from an axis of {}", pad_begin + pad_end, input);
  }
  return extent;
}

void WindowAxis::pad_same(int64_t input, bool odd_first) {
  check();
  const int64_t total =
      std::max<int64_t>((ceil_div(input, stride) - 1) * stride + span() - input, 0);
  pad_begin = odd_first ? total - total / 2 : total / 2;
  pad_end = total - pad_begin;
}

Interval WindowAxis::reads(Interval outputs) const {
  return outputs.mapped([&](Interval o) {
    return Interval{start(o.first), start(o.last) + span() - 1};
  });
}

Interval WindowAxis::covering(Interval inputs) const {
  return inputs.mapped([&](Interval i) {
    return Interval{ceil_div(i.first + pad_begin - span() + 1, stride),
                    floor_div(i.last + pad_begin, stride)};
  });
}

Shape windowed_shape(const Window& window, const Shape& input, bool transposed) {
  if (window.size() > 3) fail("windows have at most 3 spatial axes, not {}", window.size());
  if (input.size() != window.size() + 2) {
    fail("a {}-D window needs an input of {} axes, with batch and channels, not {}", window.size(),
         window.size() + 2, to_string(input));
  }
  Shape output = input;
  for (size_t i = 0; i < window.size(); ++i) {
    const int64_t extent = input[i + 1];
    output[i + 1] =
        transposed ? window[i].transposed_extent(extent) : window[i].output_extent(extent);
  }
  return output;
}

Box windowed_reads(const Window& window, Box box, bool transposed) {
  for (size_t i = 0; i < window.size(); ++i) {
    box[i + 1] = transposed ? window[i].covering(box[i + 1]) : window[i].reads(box[i + 1]);
  }
  return box;
}

Window fitted_between(Window window, const Shape& large, const Shape& small) {
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.pad_end = axis.start(small[i + 1] - 1) + axis.span() - large[i + 1];
    axis.ceil = false;
  }
  return window;
}

}  // namespace cnnscope
