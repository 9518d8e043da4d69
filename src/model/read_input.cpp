#include "model/read_input.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "media/npy.h"
#include "media/pixels.h"

namespace cnnscope {

bool takes_volume(const InputSpec& spec) {
  return spec.shape.size() == 5 && spec.channel_axis > 0 && spec.shape[spec.channel_axis] <= 4;
}

Input decoded_input(std::string_view file, const InputSpec& spec, const PixelOptions& options) {
  if (file.starts_with(kNpyMagic)) return {decode_npy(file), spec.name, is_uint8_npy(file)};
  return {decode_picture(std::as_bytes(std::span(file)), {options.as_stored, takes_volume(spec)}),
          spec.name};
}

std::vector<Picture> pictures_in_array(const Tensor& array, const InputSpec& spec) {
  const std::optional<PictureAxes> axes = picture_axes(spec);
  Shape shape = array.shape();
  if (!axes || shape.size() < 2 || shape.size() > 4 || array.size() == 0) return {};
  const bool is_planar = shape.size() > 2 && axes->channels >= 0 && axes->channels < axes->height &&
                         shape.end()[-3] <= 4 &&
                         (shape.back() > 4 || shape.end()[-3] == spec.shape[axes->channels]);
  const bool is_grey = shape.size() == 2 || (shape.size() == 3 && !is_planar && shape[2] > 4);
  // Three long axes are a batch only to a model that takes them so.
  if (is_grey && shape.size() == 3 && axes->channels >= 0) return {};
  if (is_grey) shape.push_back(1);
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  const Tensor batch =
      is_planar ? transposed(array.reshaped(shape), {0, 2, 3, 1}) : array.reshaped(shape);
  shape = batch.shape();
  std::vector<Picture> pictures;
  for (int64_t item = 0; item < shape[0] && shape[3] <= 4; ++item) {
    Picture& picture = pictures.emplace_back(shape[1], shape[2], shape[3]);
    std::ranges::copy(batch_item(batch, item).values(), picture.row(0));
    picture.changes = {"an array of uint8, read as a picture"};
  }
  return pictures;
}

PixelOptions with_shared_windows(PixelOptions options, int64_t count,
                                 const std::function<decltype(Input::source)(int64_t)>& source,
                                 bool as_volumes) {
  if (!options.needs_choice()) return options;
  options.shared = shared_windows(count, [&](int64_t i) {
    const auto one = source(i);
    if (const auto* picture = std::get_if<Picture>(&one)) return *picture;
    const auto* path = std::get_if<std::filesystem::path>(&one);
    return path ? read_if_deep(*path, as_volumes) : Picture();
  });
  return options;
}

Tensor volume_values(Picture& volume, const InputFeed& input) {
  const int64_t channels = input.layout.channels;
  const Shape& size = input.layout.extents;
  const std::string& method = input.preprocessing.fit.resize;
  if (volume.channels > 1 && volume.channels != channels &&
      volume.last_channel == Picture::LastChannel::band) {
    fail(
        "this volume has {} channels, and the model takes {}. Save those that it takes as a .npy "
        "array",
        volume.channels, channels);
  }
  if (const Shape own = {volume.slices, volume.height / volume.slices, volume.width}; own != size) {
    volume.changes.push_back(
        fmt::format("stretched from {} to {}", fmt::join(own, "x"), fmt::join(size, "x")));
  }
  // Each resized slice becomes one row, so that resizing the rows goes across the slices.
  const Picture rows(volume.slices, size[1] * size[2], channels, SampleType::float32);
  Picture slice = volume;
  slice.height /= volume.slices;
  for (int64_t i = 0; i < volume.slices; ++i) {
    slice.samples = {volume.samples, volume.row(i * slice.height)};
    std::ranges::copy(picture_values(slice, channels, size[1], size[2], method).values(),
                      reinterpret_cast<float*>(rows.row(i)));
  }
  return picture_values(rows, channels, size[0], rows.width, method)
      .reshaped({size[0], size[1], size[2], channels});
}

Note pixels_note(std::string_view whose, std::span<const std::string> changes) {
  constexpr size_t kMostChanges = 8;
  const auto shown = changes.first(std::min(changes.size(), kMostChanges));
  return {fmt::format("pixels{}: {}{}", whose, fmt::join(shown, "; "),
                      shown.size() < changes.size() ? "; and more" : "")};
}

void add_changes(std::vector<std::string>& all, std::span<const std::string> changes) {
  for (const std::string& change : changes) {
    if (std::ranges::find(all, change) == all.end()) all.push_back(change);
  }
}

}  // namespace cnnscope
