#pragma once

#include <optional>
#include <span>

#include "features/scan/evidence.h"
#include "features/scan/marks.h"

namespace cnnscope {

/// Tries a mark on the model, by taking it from pictures that are called `shortcut.predicted` and
/// giving it to others. If that changes answers, fills in the figures and the channels to zero, and
/// returns true. `box` covers the mark in all of them. Unless its place `is_fixed` it may be a
/// piece of the subject, and only covering it counts.
bool try_on_model(const ScanContext& context, const Box& box, bool is_fixed,
                  std::span<const Tensor> marked, std::span<const Tensor> others,
                  Shortcut& shortcut);

}  // namespace cnnscope
