// Turns what a user gives into the model's inputs.
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "media/npy.h"
#include "media/pixels.h"
#include "media/signature.h"
#include "model/backdrop.h"
#include "model/companions.h"
#include "model/flat_input.h"
#include "model/input_series.h"
#include "model/job.h"
#include "model/preprocess.h"
#include "model/read_input.h"

namespace cnnscope {
namespace {

std::string quoted_names(const std::vector<std::string>& names) {
  return names.empty() ? "" : fmt::format("'{}'", fmt::join(names, "', '"));
}

/// What was given for one of the model's inputs. More than one make a batch.
using Batch = std::vector<Input>;

/// The shape with a batch axis, if it fits. A fixed batch size is left for the graph to judge.
std::optional<Shape> fitting_shape(Shape shape, const InputSpec& spec) {
  if (shape.empty()) shape.assign(spec.shape.size(), 1);
  if (shape.size() + 1 == spec.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == spec.shape.size();
  for (size_t axis = 1; fits && axis < shape.size(); ++axis) {
    fits = spec.shape[axis] < 0 || spec.shape[axis] == shape[axis];
  }
  return fits ? std::optional(shape) : std::nullopt;
}

Tensor fitted_array(const Tensor& array, const InputSpec& spec, bool from_file) {
  const std::optional<Shape> shape = fitting_shape(array.shape(), spec);
  if (!shape) {
    fail(
        "an array of shape {} does not fit input '{}', of shape {}. Arrays are fed as they are: "
        "reshape it, or {}",
        to_string(array.shape()), spec.name, to_string(spec.shape),
        from_file ? "give a picture"
                  : "pass cnnscope.Picture(array) to have it resized and scaled");
  }
  return array.reshaped(*shape);
}

/// An input that has been read: an array that is ready, or a picture that is not yet resized.
struct Loaded {
  Tensor array;
  std::optional<Picture> picture;
  Shape shape;
};

Input decoded(const Input& input, const InputSpec& spec, const PixelOptions& options) {
  const auto* path = path_of(input);
  if (!path) return input;
  return within(path->string(),
                [&] { return decoded_input(MappedFile::open(*path)->text(), spec, options); });
}

std::string name_in_messages(const Input& input) {
  const auto* path = path_of(input);
  return path ? path->string() : "the input";
}

/// What was given, with the pictures of uint8 arrays in their place.
Batch batch_of(const std::vector<const Input*>& given, const InputSpec& spec,
               const PictureOptions& options) {
  Batch batch;
  for (const Input* input : given) {
    const auto* path = path_of(*input);
    const bool is_uint8_file = path && is_uint8_npy(file_signature(*path));
    const Input read = is_uint8_file ? decoded(*input, spec, options.pixels) : *input;
    const auto* array = read.was_uint8 ? std::get_if<Tensor>(&read.source) : nullptr;
    // To a model that takes whole numbers, those of its own shape are ready as they are.
    const bool is_ready =
        !array || options.pixels.as_stored ||
        (spec.integer && !options.sets_range() && fitting_shape(array->shape(), spec));
    const auto pictures = is_ready ? std::vector<Picture>() : pictures_in_array(*array, spec);
    for (const Picture& picture : pictures) batch.push_back({picture});
    if (pictures.empty()) batch.push_back(*input);
  }
  return batch;
}

bool gives_picture(const Input& input) {
  const auto* path = path_of(input);
  return path ? is_picture(*path) : std::holds_alternative<Picture>(input.source);
}

Loaded load_input(const Input& input, const InputSpec& spec, const PictureOptions& options) {
  Loaded loaded;
  const Input read = decoded(input, spec, options.pixels);
  within(name_in_messages(input), [&] {
    if (const auto* array = std::get_if<Tensor>(&read.source)) {
      loaded.array = fitted_array(*array, spec, !std::holds_alternative<Tensor>(input.source));
      loaded.shape = loaded.array.shape();
      return;
    }
    const Picture& picture = loaded.picture.emplace(std::get<Picture>(read.source));
    Shape own = {picture.height / picture.slices, picture.width};
    if (picture.slices > 1) own.insert(own.begin(), picture.slices);
    if (picture.slices > 1 ? !takes_volume(spec) : !picture_axes(spec)) {
      fail("a picture does not fit input '{}', of shape {}. Give {}a .npy array of that shape",
           spec.name, to_string(spec.shape),
           takes_volume(spec) ? "a TIFF stack, a NIfTI file or " : "");
    }
    check_size(spec, options.size);
    loaded.shape = filled_shape(spec, options.size.empty() ? own : options.size,
                                picture.slices > 1 ? picture.channels : 3);
  });
  return loaded;
}

[[noreturn]] void fail_as_mixed(const InputSpec& spec) {
  fail<UsageError>("the batch for input '{}' mixes pictures and arrays. Give only one kind",
                   spec.name);
}

/// Joins a batch of arrays. Of a batch of pictures, it reads the first, which sets their size.
Loaded load_batch(const Batch& batch, const InputSpec& spec, const PictureOptions& options) {
  Loaded loaded = load_input(batch[0], spec, options);
  if (batch.size() == 1) return loaded;
  const std::optional<PictureAxes> axes = loaded.picture ? picture_axes(spec) : std::nullopt;
  if (loaded.shape.empty() || (axes && (axes->height == 0 || axes->channels == 0))) {
    fail<UsageError>("input '{}' has no batch axis. Give one at a time", spec.name);
  }
  if (loaded.picture) {
    loaded.shape[0] = std::ssize(batch);
    return loaded;
  }
  std::vector<Tensor> arrays = {loaded.array};
  for (const Input& input : std::span(batch).subspan(1)) {
    const Loaded next = load_input(input, spec, options);
    if (next.picture) fail_as_mixed(spec);
    if (!std::equal(next.shape.begin() + 1, next.shape.end(), loaded.shape.begin() + 1)) {
      fail("arrays of shapes {} and {} cannot be one batch. Give one at a time",
           to_string(arrays[0].shape()), to_string(next.shape));
    }
    loaded.shape[0] += next.shape[0];
    arrays.push_back(next.array);
  }
  loaded.array = Tensor(loaded.shape);
  float* end = loaded.array.data();
  for (const Tensor& array : arrays) end = std::ranges::copy(array.values(), end).out;
  return loaded;
}

/// A volume is scaled as a picture is, and is an array to all that follows.
void prepare_for_volume(Feed& feed, InputFeed& input, const Picture& first, PixelOptions& pixels) {
  const PictureOptions& asked = feed.options.picture;
  Preprocessing& chosen = input.preprocessing;
  chosen = within(feed.name(), [&] { return choose_preprocessing(feed, input.number, asked); });
  if (chosen.fit.name != "stretch")
    fail<UsageError>("a volume is only stretched. Give {}", option("fit", "stretch"));
  chosen.fit = {.resize = chosen.fit.resize};
  // Raw scans reach hundreds. Small floats have been scaled for the model, as standard scores are.
  constexpr float kMostScaled = 32;
  if (!asked.sets_range() && pixels.window.empty() && first.type == SampleType::float32) {
    const ValueRange values = value_range(first).joined(pixels.shared.float32);
    // Those from 0 to 1 are pixels, where the model is known to take another range.
    if (std::max(-values.black, values.white) <= kMostScaled &&
        (chosen.guessed || values.black < 0 || values.white > 1)) {
      chosen = {.fit = chosen.fit};
      chosen.reason = "a volume of small floats is fed as it is";
      pixels.as_stored = true;
    }
  }
  feed.notes.push_back(preprocessing_note(feed.of_input(input), chosen));
}

/// `first` is the batch's first picture, which is already decoded. It is left as pixels.
Tensor fed_pictures(JobState& job, InputFeed& input, const Batch& batch, Picture& first) {
  Feed& feed = job.feed;
  std::vector<Shape>& sizes = job.picture_sizes[input.number] = std::vector<Shape>(batch.size());
  const InputSpec& spec = feed.network().info().inputs[input.number];
  PixelOptions options = feed.options.picture.pixels;
  if (batch.size() > 1) {
    options = with_shared_windows(
        options, std::ssize(batch), [&](int64_t i) { return batch[i].source; }, !input.is_picture);
  }
  if (!input.is_picture) prepare_for_volume(feed, input, first, options);
  InputFeed single = batch.size() == 1 ? input : input.reshaped(1, input.layout.extents);
  // The job keeps its values without them too.
  single.masks.clear();
  std::vector<std::vector<std::string>> changes(batch.size());
  const auto fed = [&](int64_t i, Picture& picture) {
    return within(name_in_messages(batch[i]), [&] {
      picture = as_pixels(picture, options, input.layout.channels);
      Tensor pixels = input.is_picture ? single.resized(picture) : volume_values(picture, input);
      changes[i] = picture.changes;
      sizes[i] = {picture.height, picture.width};
      return input.preprocessing.mean.empty()
                 ? single.layout.stored(stacked(std::vector(single.layout.batch, pixels)))
                 : single.fed(std::move(pixels));
    });
  };
  Tensor all = batch.size() == 1 ? fed(0, first) : Tensor((*feed.graph)[input.node].shape);
  // Each is decoded only for as long as it takes to shrink it.
  parallel_for(batch.size() == 1 ? 0 : std::ssize(batch), [&](int64_t i) {
    std::optional<Picture> other;
    if (i > 0) other = load_input(batch[i], spec, feed.options.picture).picture;
    if (i > 0 && !other) fail_as_mixed(spec);
    const Tensor values = fed(i, other ? *other : first);
    std::ranges::copy(values.values(), all.data() + i * values.size());
  });
  for (const auto& more : std::span(changes).subspan(1)) add_changes(changes[0], more);
  if (!changes[0].empty()) feed.notes.push_back(pixels_note(feed.of_input(input), changes[0]));
  return all;
}

void apply_masks(JobState& job) {
  const InputFeed& input = job.feed.main_input();
  Tensor& values = job.inputs[input.number];
  job.unmasked = values;
  const Tensor arranged = input.layout.arranged(values);
  std::vector<Tensor> items;
  for (int64_t item = 0; item < input.layout.batch; ++item) {
    const Tensor own = batch_item(arranged, item);
    input.paint_masks(items.emplace_back(own.shape(), own.values()),
                      frame_of(job, input, item).size, blank_values(job, input, item));
  }
  values = input.layout.stored(stacked(items));
  if (input.is_picture)
    job.mask_colour = input.mean_colour(batch_item(input.to_pixels(job.unmasked)));
}

void note_changed_size(Feed& feed, const InputFeed& input, const Shape& wished) {
  const Shape own = permuted(wished, input.layout.axes);
  const Shape& size = input.layout.extents;
  if (size == own) return;
  feed.notes.push_back({fmt::format("size{}: {}x{}, the nearest to {}x{} that the model accepts",
                                    feed.of_input(input), size[0], size[1], own[0], own[1])});
}

}  // namespace

std::vector<std::vector<const Input*>> match_inputs(const Model& model,
                                                    std::span<const Input> given) {
  std::vector<std::string> names;
  for (const LayerInfo& input : model.inputs()) names.push_back(input.name);
  std::vector<std::vector<const Input*>> matched(names.size());
  for (const Input& input : given) {
    if (input.name.empty()) continue;
    const auto place = std::find(names.begin(), names.end(), input.name) - names.begin();
    if (place == std::ssize(names)) {
      fail<UsageError>("there is no input '{}'. The model takes {}", input.name,
                       quoted_names(names));
    }
    matched[place].push_back(&input);
  }
  const std::vector<InputSpec>& specs = input_specs(model);
  const auto vacant = [&] {
    return std::ranges::find_if(matched, [&](const auto& each) {
      return each.empty() && !follows_from_picture(specs[&each - matched.data()]);
    });
  };
  for (const Input& input : given) {
    if (!input.name.empty()) continue;
    auto place = matched.size() == 1 ? matched.begin() : vacant();
    if (place == matched.end()) place = std::ranges::find_if(matched, std::ranges::empty);
    if (place == matched.end()) {
      fail<UsageError>("{} inputs were given, and the model takes {}: {}", given.size(),
                       names.size(), quoted_names(names));
    }
    place->push_back(&input);
  }
  if (vacant() != matched.end()) {
    fail<UsageError>("nothing was given for input '{}'. The model takes {}: {}",
                     names[vacant() - matched.begin()], names.size(), quoted_names(names));
  }
  return matched;
}

Job Model::prepare(std::span<const Input> inputs, const RunOptions& options) const {
  const ThreadScope threads(options.threads);
  const Network& network = state_->network;
  const std::string place = path().string();
  std::vector<Batch> matched;
  for (const auto& given : within(place, [&] { return match_inputs(*this, inputs); })) {
    const auto i = static_cast<int>(matched.size());
    const InputSpec& spec = network.info().inputs[i];
    if (!given.empty() && !picture_axes(spec) && gives_picture(*given[0])) {
      const Model other = with_picture_input(*this, i);
      if (other.state_ != state_) return other.prepare(inputs, options);
    }
    matched.push_back(batch_of(given, spec, options.picture));
  }

  std::vector<Loaded> loaded;
  std::vector<Shape> shapes;
  std::vector<bool> pictures;
  std::vector<bool> movable;
  for (size_t i = 0; i < matched.size(); ++i) {
    loaded.push_back(matched[i].empty()
                         ? Loaded()
                         : load_batch(matched[i], network.info().inputs[i], options.picture));
    const InputSpec& spec = network.info().inputs[i];
    pictures.push_back(loaded[i].picture && picture_axes(spec));
    if (pictures[i] && options.picture.size.empty() && leaves_size_open(spec)) {
      const int64_t batch = loaded[i].shape[0];
      loaded[i].shape = filled_shape(
          spec, open_size(*this, spec, {loaded[i].picture->height, loaded[i].picture->width}));
      if (matched[i].size() > 1) loaded[i].shape[0] = batch;
    }
    shapes.push_back(loaded[i].shape);
    movable.push_back(loaded[i].picture && options.picture.size.empty());
  }
  shape_companions(network.info().inputs, shapes);
  JobState job{{*this, options,
                within(place, [&] { return nearest_graph(network, shapes, movable); }), pictures}};
  for (InputFeed& input : job.feed.inputs) {
    const int i = input.number;
    job.inputs.push_back(loaded[i].array);

    if (!loaded[i].picture) continue;
    job.inputs[i] = fed_pictures(job, input, matched[i], *loaded[i].picture);
    if (!input.is_picture) continue;
    job.pictures[i] = *loaded[i].picture;

    note_changed_size(job.feed, input, shapes[i]);
  }
  fill_companions(job);
  if (!options.picture.masks.empty()) within(place, [&] { apply_masks(job); });
  const PictureOptions& asked = options.picture;
  if (std::ranges::none_of(loaded, [](const Loaded& each) { return each.picture.has_value(); }) &&
      (asked.sets_range() || !asked.pixels.window.empty() || asked.fit != "auto" ||
       asked.crop_fraction || !asked.size.empty())) {
    fail<UsageError>(
        "an array is fed as it is, so preprocessing and size do not apply. Leave them "
        "out, or give a picture");
  }
  return std::move(job).into_job();
}

}  // namespace cnnscope
