// Turns what a user gives into the model's inputs.
#include <algorithm>
#include <unordered_map>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "model/preprocess.h"
#include "model/state.h"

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

std::vector<Batch> match_inputs(const ModelInfo& info, std::span<const Input> given) {
  std::vector<std::string> names;
  for (const InputSpec& input : info.inputs) names.push_back(input.name);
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
    const Shape own = {loaded.picture->height, loaded.picture->width};
    loaded.shape = filled_shape(spec, options.size.empty() ? own : options.size);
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

std::shared_ptr<const Model::State::Listing> list_layers(const Graph& graph) {
  auto listing = std::make_shared<Model::State::Listing>();
  std::unordered_map<std::string_view, int> numbers;
  for (const Layer& layer : graph.layers) {
    numbers[layer.name] = static_cast<int>(listing->layers.size());
    listing->layers.push_back(
        {layer.name, layer.type, graph.shape(layer.view), layer.view.channel_axis});
  }
  for (const NamedView& output : graph.outputs) {
    if (numbers.contains(output.name)) listing->outputs.push_back(numbers[output.name]);
  }
  return listing;
}

void feed_picture(Job::State& job, int input, const Batch& batch, const Picture& picture,
                  const Shape& wished) {
  const ModelInfo& info = job.model.state().network.info();
  const PictureAxes axes = picture_axes(info.inputs[input]).value();
  const Shape shape = job.graph->shape(job.graph->inputs[input].view);
  const Preprocessing preprocessing = within(job.model.path().string(), [&] {
    return choose_preprocessing(info, *job.graph, input, job.options.picture);
  });
  if (job.preprocessing.mean.empty()) job.preprocessing = preprocessing;
  job.pictures[input] = {picture, preprocessing};
  const std::string which =
      info.inputs.size() > 1 ? fmt::format(" of '{}'", info.inputs[input].name) : "";
  job.notes.push_back(fmt::format("preprocessing{}: {}", which, preprocessing.describe()));
  if (shape != wished) {
    job.notes.push_back(fmt::format("size{}: {}x{}, the nearest to {}x{} that the model accepts",
                                    which, shape[axes.height], shape[axes.width],
                                    wished[axes.height], wished[axes.width]));
  }
  Shape each = shape;
  if (batch.size() > 1) each[0] = 1;
  const auto fed = [&](const Picture& one) {
    return preprocessed(picture_values(one, std::ssize(preprocessing.mean), shape[axes.height],
                                       shape[axes.width], job.options.picture.resize),
                        preprocessing, axes, each);
  };
  if (batch.size() == 1) {
    job.inputs[input] = fed(picture);
    return;
  }
  job.inputs[input] = Tensor(shape);
  // Each is decoded only for as long as it takes to shrink it.
  parallel_for(std::ssize(batch), [&](int64_t i) {
    const std::optional<Picture> one =
        i == 0 ? picture : load_input(*batch[i], info.inputs[input], job.options.picture).picture;
    if (!one) fail_as_mixed(info.inputs[input]);
    const Tensor values = fed(*one);
    std::ranges::copy(values.values(), job.inputs[input].data() + i * values.size());
  });
}

}  // namespace

Job job_without_inputs(const Model& model, const RunOptions& options) {
  const Network& network = model.state().network;
  auto job = std::make_shared<Job::State>(Job::State{model, options});
  within(model.path().string(), [&] {
    job->graph = nominal_graph(network, options.picture.size);
    const std::vector<InputSpec>& inputs = network.info().inputs;
    const auto picture = std::ranges::find_if(
        inputs, [](const auto& input) { return picture_axes(input).has_value(); });
    if (picture == inputs.end()) return;
    job->preprocessing = choose_preprocessing(network.info(), *job->graph, picture - inputs.begin(),
                                              options.picture);
  });
  job->listing = model.state().listings.get(job->graph, [&] { return list_layers(*job->graph); });
  return Job(std::move(job));
}

Job Model::prepare(std::span<const Input> inputs, const RunOptions& options) const {
  const ThreadScope threads(options.threads);
  const Network& network = state_->network;
  const std::string place = path().string();
  const auto matched = within(place, [&] { return match_inputs(network.info(), inputs); });

  std::vector<Loaded> loaded;
  std::vector<Shape> shapes;
  std::vector<bool> movable;
  for (size_t i = 0; i < matched.size(); ++i) {
    loaded.push_back(load_batch(matched[i], network.info().inputs[i], options.picture));
    shapes.push_back(loaded[i].shape);
    movable.push_back(loaded[i].picture && options.picture.size.empty());
  }
  auto job = std::make_shared<Job::State>(Job::State{*this, options});
  job->graph = within(place, [&] { return nearest_graph(network, shapes, movable); });
  job->listing = state_->listings.get(job->graph, [&] { return list_layers(*job->graph); });
  for (int i = 0; i < std::ssize(loaded); ++i) {
    job->inputs.push_back(loaded[i].array);
    if (loaded[i].picture) feed_picture(*job, i, matched[i], *loaded[i].picture, shapes[i]);
  }
  const PictureOptions& asked = options.picture;
  if (job->notes.empty() && (asked.preprocess != "auto" || asked.bgr || !asked.mean.empty() ||
                             !asked.std.empty() || !asked.size.empty())) {
    fail<UsageError>(
        "an array is fed as it is, so preprocessing and size do not apply. Leave them "
        "out, or give a picture");
  }
  return Job(std::move(job));
}

}  // namespace cnnscope
