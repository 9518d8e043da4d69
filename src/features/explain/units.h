#pragma once

#include <vector>

#include "cnnscope/explain.h"
#include "model/explain_context.h"

namespace cnnscope {

/// The units that `options` ask for, one list for each channel with an entry for each item of the
/// batch. `values` are the layer's. Channels are ranked by the first item.
std::vector<std::vector<Unit>> choose_units(const Layout& layout, const Tensor& values,
                                            const ExplainOptions& options);

/// Fills in the units' receptive fields.
void find_fields(const ExplainContext& context, const View& layer, std::span<Unit> units);

}  // namespace cnnscope
