#include "features/sampling/ops_windows.h"

#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "graph/sampling.h"

namespace cnnscope::ops {
namespace {

using Rule = Padding::Rule;

Window padded_window(const Shape& input, const Shape& size, const Shape& strides,
                     const Shape& dilation, const Padding& padding) {
  const int rank = spatial_rank(input);
  const Shape sizes = per_axis(size, rank, "size");
  const Shape steps = per_axis(strides, rank, "strides");
  const Shape gaps = per_axis(dilation, rank, "dilation");
  Window window;
  for (int i = 0; i < rank; ++i) {
    WindowAxis& axis = window.emplace_back(WindowAxis{sizes[i], steps[i], gaps[i]});
    if (padding.rule == Rule::same) axis.pad_same(input[i + 1]);
    if (padding.rule == Rule::causal || padding.rule == Rule::full)
      axis.pad_begin = axis.span() - 1;
    if (padding.rule == Rule::full) axis.pad_end = axis.span() - 1;
    if (padding.rule == Rule::amounts) {
      axis.pad_begin = per_axis(padding.before, rank, "padding", 0)[i];
      axis.pad_end = per_axis(padding.after, rank, "padding", 0)[i];
    }
    axis.check();
  }
  return window;
}

/// The whole shape, from either itself or its spatial extents.
Shape whole_output(const Shape& asked, const Shape& input, int64_t channels) {
  Shape output = asked;
  if (rank_of(asked) == spatial_rank(input)) {
    output.insert(output.begin(), input[0]);
    output.push_back(channels);
  }
  if (output.size() != input.size() || output[0] != input[0] || output.back() != channels) {
    fail(
        "output_shape {} must be {} spatial extents, alone or between a batch of {} and {} "
        "channels",
        to_string(asked), spatial_rank(input), input[0], channels);
  }
  element_count(output);
  return output;
}

void check_shrinks_to(const Growth& growth, const Shape& input) {
  Shape shrunk = windowed_shape(growth.window, growth.output);
  shrunk.back() = input.back();
  if (shrunk != input) {
    fail("with this window, an output of shape {} comes from an input of {}, not {}",
         to_string(growth.output), to_string(shrunk), to_string(input));
  }
}

}  // namespace

Padding::Padding(std::string_view name) {
  constexpr std::string_view kNames[] = {"valid", "same", "causal", "full"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) {
    fail<UsageError>("there is no padding '{}'. Use valid, same, causal, full or amounts", name);
  }
  rule = static_cast<Rule>(found - kNames);
}

Padding::Padding(Shape amounts_before, Shape amounts_after)
    : rule(Rule::amounts), before(std::move(amounts_before)), after(std::move(amounts_after)) {}

int spatial_rank(const Shape& shape) {
  if (shape.size() < 3 || shape.size() > 5) {
    fail("the input must be (batch, spatial..., channels) with 1 to 3 spatial axes, not {}",
         to_string(shape));
  }
  element_count(shape);
  return rank_of(shape) - 2;
}

Shape per_axis(const Shape& numbers, int count, std::string_view name, int64_t least) {
  if (numbers.size() != 1 && rank_of(numbers) != count) {
    fail<UsageError>("{} has {} numbers for {} axes. Give one for each, or one for all", name,
                     numbers.size(), count);
  }
  for (const int64_t number : numbers) {
    if (number < least || number > limits::kSpatialExtent) {
      fail<UsageError>("{} must be from {} to {}, not {}", name, least, limits::kSpatialExtent,
                       number);
    }
  }
  return numbers.size() == 1 ? Shape(count, numbers[0]) : numbers;
}

Window conv_window(const Shape& input, const Shape& kernel, const ConvOptions& options) {
  if (rank_of(kernel) != spatial_rank(input) + 2 || element_count(kernel) == 0) {
    fail("an input of shape {} needs a kernel with {} spatial axes and two of channels, not {}",
         to_string(input), spatial_rank(input), to_string(kernel));
  }
  per_axis({options.groups}, 1, "groups");
  return padded_window(input, {kernel.begin(), kernel.end() - 2}, options.strides, options.dilation,
                       options.padding);
}

Window pool_window(const Shape& input, const PoolOptions& options) {
  Window window =
      padded_window(input, options.size, options.strides.empty() ? options.size : options.strides,
                    options.dilation, options.padding);
  for (WindowAxis& axis : window) {
    axis.ceil = options.ceil;
    if (const int64_t most = std::max(axis.pad_begin, axis.pad_end); most >= axis.span()) {
      fail<UsageError>("padding of {} leaves a window of {} with nothing to pool", most,
                       axis.span());
    }
  }
  return window;
}

Window transposed_window(const Shape& input, const Shape& kernel, const ConvOptions& options,
                         const TransposedSize& size) {
  Window window = conv_window(input, kernel, options);
  if (!size.output_shape.empty()) {
    if (!size.output_padding.empty())
      fail<UsageError>("give output_shape or output_padding, not both");
    const Shape output = whole_output(size.output_shape, input, kernel.end()[-2] * options.groups);
    window = conv_window(output, kernel, options);
    check_shrinks_to({window, output}, input);
    return fitted_between(window, output, input);
  }
  const bool same = options.padding.rule == Rule::same;
  for (int i = 0; i < spatial_rank(input); ++i) {
    WindowAxis& axis = window[i];
    std::optional<int64_t> extra;
    if (!size.output_padding.empty()) {
      extra = per_axis(size.output_padding, spatial_rank(input), "output_padding", 0)[i];
    }
    if (same || options.padding.rule == Rule::valid) {
      const int64_t extent = input[i + 1];
      build::pad_transposed(axis, extent, build::usual_transposed_extent(axis, extent, same, extra),
                            same);
    } else {
      axis.pad_end -= extra.value_or(0);
    }
  }
  return window;
}

Growth unpooling_growth(const Shape& input, const PoolOptions& options, const Shape& output_shape) {
  Growth growth{pool_window(input, options), input};
  if (!output_shape.empty()) {
    growth.output = whole_output(output_shape, input, input.back());
  } else if (options.padding.rule == Rule::same) {
    for (int i = 0; i < spatial_rank(input); ++i) growth.output[i + 1] *= growth.window[i].stride;
  } else {
    growth.output = windowed_shape(growth.window, input, true);
  }
  growth.window = pool_window(growth.output, options);
  check_shrinks_to(growth, input);
  return growth;
}

}  // namespace cnnscope::ops
