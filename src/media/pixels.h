#pragma once

#include <filesystem>
#include <functional>

#include "cnnscope/picture.h"

// From the samples that a file stores to pixels: opaque, and from 0 to 255.
namespace cnnscope {

/// The lowest and highest finite value in `count` channels from `first`. Zero lies within.
ValueRange value_range(const Picture& picture, int64_t first, int64_t count);
/// The same of its colours.
ValueRange value_range(const Picture& picture);

/// One choice for each type of sample, from the values of `count` pictures. `picture` may give an
/// empty one, and those that it cannot read are left for their own turn to report.
SharedWindows shared_windows(int64_t count, const std::function<Picture(int64_t)>& picture);
/// Empty, and quickly so, where the file's values cannot bear on that choice.
Picture read_if_deep(const std::filesystem::path& path, bool as_volume = false);

/// Throws UsageError for options that make no sense.
void check_pixel_options(const PixelOptions& options);
/// The picture as picture_values() should read it for an input of `channels`, with what was done
/// added to its `changes`.
Picture as_pixels(const Picture& picture, const PixelOptions& options, int64_t channels);

}  // namespace cnnscope
