// Turns what a user gives into the model's inputs.
#include <algorithm>
#include <unordered_map>

#include "analysis/preprocess.h"
#include "api/state.h"
#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

std::string quoted_names(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names)
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  return text;
}

/// For each of the model's inputs, the one that was given for it.
std::vector<const Input*> match_inputs(const ModelInfo& info, std::span<const Input> given) {
  std::vector<std::string> names;
  for (const InputSpec& input : info.inputs) names.push_back(input.name);
  if (given.size() != names.size()) {
    fail<UsageError>("{} input{} given, and the model takes {}: {}", given.size(),
                     given.size() == 1 ? " was" : "s were", names.size(), quoted_names(names));
  }
  std::vector<const Input*> matched(names.size());
  for (const Input& input : given) {
    if (input.name.empty()) continue;
    const auto place = std::find(names.begin(), names.end(), input.name) - names.begin();
    if (place == std::ssize(names)) {
      fail<UsageError>("there is no input '{}'. The model takes {}", input.name,
                       quoted_names(names));
    }
    if (matched[place]) fail<UsageError>("input '{}' was given twice", input.name);
    matched[place] = &input;
  }
  for (const Input& input : given) {
    if (input.name.empty()) *std::find(matched.begin(), matched.end(), nullptr) = &input;
  }
  return matched;
}

/// The array with a batch axis, if it fits. A fixed batch size is left for the graph to judge.
Tensor fitted_array(Tensor array, const InputSpec& spec) {
  Shape shape = array.shape();
  if (shape.size() + 1 == spec.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == spec.shape.size();
  for (size_t axis = 1; fits && axis < shape.size(); ++axis) {
    fits = spec.shape[axis] < 0 || spec.shape[axis] == shape[axis];
  }
  if (!fits) {
    fail(
        "an array of shape {} does not fit input '{}', of shape {}. Arrays are fed as they are: "
        "reshape it, or give a picture",
        to_string(array.shape()), spec.name, to_string(spec.shape));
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
      loaded.array = fitted_array(loaded.array, spec);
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

void feed_picture(Job::State& job, int input, const Picture& picture, const Shape& wished) {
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
  job.inputs[input] =
      preprocessed(picture_values(picture, std::ssize(preprocessing.mean), shape[axes.height],
                                  shape[axes.width], job.options.picture.resize),
                   preprocessing, axes, shape);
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
    loaded.push_back(load_input(*matched[i], network.info().inputs[i], options.picture));
    shapes.push_back(loaded[i].shape);
    movable.push_back(loaded[i].picture && options.picture.size.empty());
  }
  auto job = std::make_shared<Job::State>(Job::State{*this, options});
  job->graph = within(place, [&] { return nearest_graph(network, shapes, movable); });
  job->listing = state_->listings.get(job->graph, [&] { return list_layers(*job->graph); });
  for (int i = 0; i < std::ssize(loaded); ++i) {
    job->inputs.push_back(loaded[i].array);
    if (loaded[i].picture) feed_picture(*job, i, *loaded[i].picture, shapes[i]);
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
