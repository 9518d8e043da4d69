#pragma once

#include <vector>

#include "cnnscope/explain.h"
#include "core/box.h"
#include "model/specimen.h"

namespace cnnscope {

/// The units that `options` ask for, one list for each channel with an entry for each item of the
/// batch. `values` are the layer's. Channels are ranked by the first item.
std::vector<std::vector<Unit>> choose_units(const MapLayout& layout, const Tensor& values,
                                            const ExplainOptions& options);

/// Shaped as the layer: 1 at each item's unit and 0 elsewhere. A unit with no position stands for
/// its whole channel.
Tensor unit_seed(const MapLayout& layout, std::span<const Unit> units);

Region region_along(const Box& box, const Axes& axes);
/// Fills in the units' receptive fields.
void find_fields(const Specimen& specimen, const View& layer, std::span<Unit> units);

/// The smallest region that holds `share` of a (spatial..., channels) map's squares along each
/// axis.
Region region_holding(const Tensor& map, double share);

}  // namespace cnnscope
