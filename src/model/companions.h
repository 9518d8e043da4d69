#pragma once

#include "model/job.h"

// Inputs that follow from the picture, and so need not be given: its size, and which of the input's
// pixels are not padding.
namespace cnnscope {

bool follows_from_picture(const InputSpec& input);
/// Whether it is the picture's width and height.
bool is_picture_size(const InputSpec& input);

/// Gives each such input whose shape is empty the one that goes with the picture's.
void shape_companions(std::span<const InputSpec> inputs, std::vector<Shape>& shapes);
/// Gives values to those that have none.
void fill_companions(JobState& job);

}  // namespace cnnscope
