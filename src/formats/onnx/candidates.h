#pragma once

#include <optional>

#include "formats/onnx/scope.h"

namespace cnnscope::onnx {

/// What feeds a graph's one NonMaxSuppression. `scope` is the graph's, once it has been lowered.
/// Nothing where there are several, as in a two-stage detector, or where the classes are unclear.
std::optional<Candidates> find_candidates(const GraphProto& body, const Scope& scope, Graph& graph);

}  // namespace cnnscope::onnx
