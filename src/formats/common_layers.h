#pragma once

#include <optional>

#include "formats/expressions.h"

// The layers that several frameworks define alike. Channels come first, unless a comment says
// otherwise.
namespace cnnscope {

/// Throws unless x has batch, channel and spatial axes.
Expr channels_last(const Expr& x);
Expr channels_first(const Expr& x);
/// A kernel of (a, b, spatial...) as (spatial..., b, a), which suits a convolution and its adjoint.
Expr spatial_first(const Expr& kernel);
/// A vector shaped to broadcast along axis 1 of `x`, whose extent it must have.
Expr per_channel(const Expr& vector, const Expr& x);

/// The window with what `ceil` lets it hang over the end turned into padding. These two take
/// channels last.
Window padded_for_overhang(const Window& window, const Expr& x);
Expr window_sums(const Expr& x, const Window& window);

/// Adaptive pooling of one axis to `to` positions, of which position i reads from
/// floor(i from / to) up to ceil((i + 1) from / to).
AxisMap adaptive_average_map(int axis, int64_t from, int64_t to);
/// For its maximum: repeats positions of x, so that the window that is returned does the pooling.
WindowAxis adaptive_max_window(Expr& x, int axis, int64_t to);

/// Each matrix applied to the centre of every cell of an array of this shape, for grid_sample.
Expr affine_grid(const Expr& matrices, Shape shape, bool align_corners);

/// The first half along an axis, times the sigmoid of the second.
Expr gated_linear_unit(const Expr& x, int64_t axis);

/// (batch, groups, the rest), with each group standardised.
Expr standardized_groups(const Expr& x, int64_t groups, float epsilon);
Expr rms_normalized(const Expr& x, const Axes& axes, float epsilon);
Expr log_sum_exp(const Expr& x, const Axes& axes, bool keep_axes);
/// Zero on one side of a diagonal of the last two axes.
Expr triangle(const Expr& x, const Expr& diagonal, bool upper);

/// Gives each group of query heads its own copy of a head of (..., heads, tokens, features).
Expr for_each_query_head(const Expr& x, int64_t heads);
/// What to add to scores so that only the keys that are `allowed` are seen.
Expr attention_mask(const Expr& allowed);
/// The softmax of scores to which `bias` has been added. A query that it lets see no key gets
/// zeros.
Expr attention_weights(const Expr& scores, const std::optional<Expr>& bias);

}  // namespace cnnscope
