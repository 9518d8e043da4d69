#pragma once

#include <optional>
#include <string_view>

#include "cnnscope/preprocessing.h"
#include "graph/model_source.h"

namespace cnnscope {

/// unit, raw, signed, caffe or torch, for this many channels. Throws UsageError for another name.
Preprocessing convention(std::string_view name, int64_t channels, std::string reason = "");

/// The convention of the Keras application whose layers the graph has.
std::optional<Preprocessing> convention_of_architecture(const Graph& graph, int64_t channels);

/// The side of the pictures that such a network is usually trained on.
int64_t usual_side(const Graph& graph);

/// The pixel range that the file's metadata states.
std::optional<Preprocessing> convention_in_metadata(const ModelInfo& info, int64_t channels);
bool metadata_says_bgr(const ModelInfo& info);

bool is_from_pytorch(const ModelInfo& info, const Graph& graph);

/// With blue first, or red. ImageNet's means and deviations follow their colours.
Preprocessing in_order(Preprocessing preprocessing, bool bgr);

/// Applies a further (x - mean) / std, with one value or one for each channel.
Preprocessing further_normalized(Preprocessing base, const std::vector<float>& mean,
                                 const std::vector<float>& std);
/// Whether a mean and a deviation are meant for pixels from 0 to 1, and not from 0 to 255.
bool is_on_unit_scale(const std::vector<float>& mean, const std::vector<float>& std);

}  // namespace cnnscope
