#pragma once

#include "cnnscope/preprocessing.h"
#include "model/feed.h"

namespace cnnscope {

/// For one picture input: what `options` ask for, or else what the model's makers state, or else
/// what its family of detectors takes, or else what the model itself shows.
Preprocessing choose_preprocessing(const Feed& feed, int input, const PictureOptions& options);

}  // namespace cnnscope
