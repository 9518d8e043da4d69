#pragma once

#include <string_view>

#include "model/feed.h"

// What a file or an array is to one of a model's inputs: an array, pictures or a volume.
namespace cnnscope {

/// Whether the input has three spatial axes, and no more channels than a picture can.
bool takes_volume(const InputSpec& spec);

/// The contents of a file as an array or a picture, which is a volume if the input takes one.
Input decoded_input(std::string_view file, const InputSpec& spec, const PixelOptions& options);

/// The pictures in an array of 8-bit values, if it has the shape of one or of a batch of them: with
/// channels last, or as the input has them.
std::vector<Picture> pictures_in_array(const Tensor& array, const InputSpec& spec);

/// `options`, with one choice of depth for `count` pictures unless they hold a choice already.
PixelOptions with_shared_windows(PixelOptions options, int64_t count,
                                 const std::function<decltype(Input::source)(int64_t)>& source,
                                 bool as_volumes = false);

/// A volume stretched to the input's size, as (slices, height, width, channels) pixels. Any
/// stretching is added to its `changes`.
Tensor volume_values(Picture& volume, const InputFeed& input);

/// The one line that says what was done to the pixels. `whose` follows the word "pixels".
Note pixels_note(std::string_view whose, std::span<const std::string> changes);
/// Adds those that are not there yet.
void add_changes(std::vector<std::string>& all, std::span<const std::string> changes);

}  // namespace cnnscope
