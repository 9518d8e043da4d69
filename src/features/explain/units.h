#pragma once

#include <vector>

#include "features/explain/methods.h"

namespace cnnscope {

/// The units of the request's layer that its options ask for: a list for each channel, with an
/// entry for each item of the batch. `values` are the layer's, and channels are ranked by the first
/// item. Describes them in `result`. With `whole_maps`, the units that are returned have no
/// position.
std::vector<std::vector<Unit>> choose_units(const ExplainRequest& request, const Layout& layout,
                                            const Tensor& values, bool whole_maps,
                                            Explanation& result);

/// Fills in the units' receptive fields.
void find_fields(const ExplainContext& context, const View& layer, std::span<Unit> units);

}  // namespace cnnscope
