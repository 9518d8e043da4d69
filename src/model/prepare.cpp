// Turns what a user gives into the model's inputs.
#include <algorithm>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "model/head.h"
#include "model/job.h"

namespace cnnscope {
namespace {

std::string quoted_names(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names)
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  return text;
}

/// What was given for one of the model's inputs. More than one make a batch.
using Batch = std::vector<const Input*>;

/// The array with a batch axis, if it fits. A fixed batch size is left for the graph to judge.
Tensor fitted_array(Tensor array, const InputSpec& spec, bool from_file) {
  Shape shape = array.shape();
  if (shape.size() + 1 == spec.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == spec.shape.size();
  for (size_t axis = 1; fits && axis < shape.size(); ++axis) {
    fits = spec.shape[axis] < 0 || spec.shape[axis] == shape[axis];
  }
  if (!fits) {
    fail(
        "an array of shape {} does not fit input '{}', of shape {}. Arrays are fed as they are: "
        "reshape it, or {}",
        to_string(array.shape()), spec.name, to_string(spec.shape),
        from_file ? "give a picture"
                  : "pass cnnscope.Picture(array) to have it resized and scaled");
  }
  return array.reshaped(shape);
}

/// Whether the model, at a usual size, ends in nothing but vectors, and one holds classes.
bool is_classifier(const Model& model) {
  try {
    const Feed feed(model, {{.preprocess = "raw"}});
    const Head head(feed, {});
    return std::ranges::all_of(head.outputs,
                               [](const Output& each) { return each.layout.positions == 1; }) &&
           std::ranges::any_of(head.outputs, [](const Output& each) {
             return each.task == Task::classes && !each.may_be_features;
           });
  } catch (const Error&) {
    return false;
  }
}

/// For an input that leaves its size open. A classifier has learnt how large things are, and knows
/// none of them in a large photograph. A small picture may well be of the size that it learnt on.
Shape wished_size(const Model& model, const InputSpec& spec, const Shape& own) {
  if (const StatedInput* stated = ModelState::of(model).stated.of(spec)) {
    if (Shape size = stated->size_for(own); !size.empty()) return size;
  }
  return std::ranges::max(own) > kUsualSide && is_classifier(model) ? Shape(2, kUsualSide) : own;
}

/// An input that has been read: an array that is ready, or a picture that is not yet resized.
struct Loaded {
  Tensor array;
  std::optional<Picture> picture;
  Shape shape;
};

Loaded load_input(const Input& input, const InputSpec& spec, const PictureOptions& options) {
  Loaded loaded;
  const auto* path = std::get_if<std::filesystem::path>(&input.source);
  if (path && is_npy(*path)) {
    loaded.array = read_npy(*path);
  } else if (const auto* array = std::get_if<Tensor>(&input.source)) {
    loaded.array = *array;
  } else {
    loaded.picture = path ? read_picture(*path) : std::get<Picture>(input.source);
  }
  within(path ? path->string() : "the input", [&] {
    if (!loaded.picture) {
      loaded.array = fitted_array(loaded.array, spec, path != nullptr);
      loaded.shape = loaded.array.shape();
      return;
    }
    if (!picture_axes(spec)) {
      fail("a picture does not fit input '{}', of shape {}. Give a .npy array of that shape",
           spec.name, to_string(spec.shape));
    }
    check_size(spec, options.size);
    loaded.shape = filled_shape(spec, options.size.empty()
                                          ? Shape{loaded.picture->height, loaded.picture->width}
                                          : options.size);
  });
  return loaded;
}

[[noreturn]] void fail_as_mixed(const InputSpec& spec) {
  fail<UsageError>("the batch for input '{}' mixes pictures and arrays. Give only one kind",
                   spec.name);
}

/// Joins a batch of arrays. Of a batch of pictures, it reads the first, which sets their size.
Loaded load_batch(const Batch& batch, const InputSpec& spec, const PictureOptions& options) {
  Loaded loaded = load_input(*batch[0], spec, options);
  if (batch.size() == 1) return loaded;
  if (loaded.shape.empty() ||
      (loaded.picture && (picture_axes(spec)->height == 0 || picture_axes(spec)->channels == 0))) {
    fail<UsageError>("input '{}' has no batch axis. Give one at a time", spec.name);
  }
  if (loaded.picture) {
    loaded.shape[0] = std::ssize(batch);
    return loaded;
  }
  std::vector<Tensor> arrays = {loaded.array};
  for (const Input* input : std::span(batch).subspan(1)) {
    const Loaded next = load_input(*input, spec, options);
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

/// `first` is the batch's first picture, which is already decoded.
Tensor fed_pictures(const Feed& feed, const InputFeed& input, const Batch& batch,
                    const Picture& first) {
  if (batch.size() == 1) return input.fed(input.resized(first));
  const InputSpec& spec = feed.network().info().inputs[input.number];
  const InputFeed single = input.reshaped(1, input.layout.extents);
  Tensor all((*feed.graph)[input.node].shape);
  // Each is decoded only for as long as it takes to shrink it.
  parallel_for(std::ssize(batch), [&](int64_t i) {
    const std::optional<Picture> one =
        i == 0 ? first : load_input(*batch[i], spec, feed.options.picture).picture;
    if (!one) fail_as_mixed(spec);
    const Tensor values = single.fed(single.resized(*one));
    std::ranges::copy(values.values(), all.data() + i * values.size());
  });
  return all;
}

void note_changed_size(Feed& feed, const InputFeed& input, const Shape& wished) {
  const Shape own = permuted(wished, input.layout.axes);
  const Shape& size = input.layout.extents;
  if (size == own) return;
  const std::string& name = feed.graph->inputs[input.number].name;
  feed.notes.push_back({fmt::format("size{}: {}x{}, the nearest to {}x{} that the model accepts",
                                    feed.inputs.size() > 1 ? " of '" + name + "'" : "", size[0],
                                    size[1], own[0], own[1])});
}

}  // namespace

std::vector<Batch> match_inputs(const Model& model, std::span<const Input> given) {
  std::vector<std::string> names;
  for (const LayerInfo& input : model.inputs()) names.push_back(input.name);
  std::vector<Batch> matched(names.size());
  for (const Input& input : given) {
    if (input.name.empty()) continue;
    const auto place = std::find(names.begin(), names.end(), input.name) - names.begin();
    if (place == std::ssize(names)) {
      fail<UsageError>("there is no input '{}'. The model takes {}", input.name,
                       quoted_names(names));
    }
    matched[place].push_back(&input);
  }
  const auto vacant = [&] { return std::ranges::find_if(matched, &Batch::empty); };
  for (const Input& input : given) {
    if (!input.name.empty()) continue;
    const auto place = matched.size() == 1 ? matched.begin() : vacant();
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
  const auto matched = within(place, [&] { return match_inputs(*this, inputs); });

  std::vector<Loaded> loaded;
  std::vector<Shape> shapes;
  std::vector<bool> pictures;
  std::vector<bool> movable;
  for (size_t i = 0; i < matched.size(); ++i) {
    loaded.push_back(load_batch(matched[i], network.info().inputs[i], options.picture));
    const InputSpec& spec = network.info().inputs[i];
    if (loaded[i].picture && options.picture.size.empty() && leaves_size_open(spec)) {
      const int64_t batch = loaded[i].shape[0];
      loaded[i].shape = filled_shape(
          spec, wished_size(*this, spec, {loaded[i].picture->height, loaded[i].picture->width}));
      if (matched[i].size() > 1) loaded[i].shape[0] = batch;
    }
    shapes.push_back(loaded[i].shape);
    pictures.push_back(loaded[i].picture.has_value());
    movable.push_back(loaded[i].picture && options.picture.size.empty());
  }
  JobState job{{*this, options,
                within(place, [&] { return nearest_graph(network, shapes, movable); }), pictures}};
  for (const InputFeed& input : job.feed.inputs) {
    const int i = input.number;
    job.inputs.push_back(loaded[i].array);
    if (!loaded[i].picture) continue;
    job.pictures[i] = *loaded[i].picture;
    job.inputs[i] = fed_pictures(job.feed, input, matched[i], job.pictures[i]);
    note_changed_size(job.feed, input, shapes[i]);
  }
  const PictureOptions& asked = options.picture;
  if (job.pictures.empty() &&
      (asked.sets_range() || asked.fit != "auto" || asked.crop_fraction || !asked.size.empty())) {
    fail<UsageError>(
        "an array is fed as it is, so preprocessing and size do not apply. Leave them "
        "out, or give a picture");
  }
  return std::move(job).into_job();
}

}  // namespace cnnscope
