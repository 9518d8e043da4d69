#pragma once

#include <functional>
#include <vector>

#include "formats/expressions.h"

// Steps that several layers and operations are made of.
namespace cnnscope::keras {

/// Throws unless x has a batch axis, `spatial` spatial axes and channels.
void check_spatial_rank(const Expr& x, int spatial);
/// Applies `work` to x with its channels last, and puts them back.
Expr with_channels_last(const Expr& x, int spatial, bool channels_first,
                        const std::function<Expr(const Expr&)>& work);
/// Distinct axes in rising order, from numbers that may count from the end.
Axes sorted_axes(const Shape& axes, int rank);

/// Shapes one value for each position of `axes` so that they broadcast against x.
Expr spread_along(const Expr& values, const Expr& x, const Axes& axes);

/// Joins the batch axis with the next, and parts them again.
Expr fold_time(const Expr& x);
Expr unfold_time(const Expr& x, int64_t batch, int64_t steps);

}  // namespace cnnscope::keras
