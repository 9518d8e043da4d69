#pragma once

#include <functional>
#include <vector>

#include "graph/build.h"

// Steps that several layers and operations are made of.
namespace cnnscope::keras {

using build::Expr;

/// Throws unless x has a batch axis, `spatial` spatial axes and channels.
void check_spatial_rank(const Expr& x, int spatial);
/// Applies `work` to x with its channels last, and puts them back.
Expr with_channels_last(const Expr& x, int spatial, bool channels_first,
                        const std::function<Expr(const Expr&)>& work);
/// Distinct axes in rising order, from numbers that may count from the end.
Axes sorted_axes(const Shape& axes, int rank);
Axes other_axes(const Axes& axes, int rank);
/// Shapes one value for each position of `axes` so that they broadcast against x.
Expr spread_along(const Expr& values, const Expr& x, const Axes& axes);
Expr expand_dims(const Expr& x, int64_t axis);
/// Throws unless each of `axes` has an extent of 1.
Expr without_axes(const Expr& x, const Axes& axes);
Expr stack(std::vector<Expr> parts, int64_t axis);
/// x / sqrt(max(sum of squares, floor))
Expr l2_normalize(const Expr& x, const Axes& axes, float floor);
/// Joins the batch axis with the next, and parts them again.
Expr fold_time(const Expr& x);
Expr unfold_time(const Expr& x, int64_t batch, int64_t steps);

}  // namespace cnnscope::keras
