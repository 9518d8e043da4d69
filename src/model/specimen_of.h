#pragma once

#include <string>

#include "cnnscope/explain.h"
#include "model/specimen.h"

// What explaining and inverting both take from a job.
namespace cnnscope {

/// Without a name, the first input that is a picture, or else the first with spatial axes.
Specimen specimen_of(const Job& job, const std::string& input);
Backdrop backdrop_of(const Job& job, const Specimen& specimen);

/// The one layer that a name or a glob matches. Throws if it cannot be computed.
const Layer& one_layer(const Job& job, const std::string& pattern);
/// Throws unless the layer has values that the specimen's input changes.
void check_reaches(const Specimen& specimen, const Layer& layer);

}  // namespace cnnscope
