#include "features/scan/sources.h"

#include <isa-l/crc64.h>
#include <sys/stat.h>

#include <algorithm>
#include <unordered_map>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "features/scan/merge.h"
#include "features/scan/tally.h"
#include "formats/keras/keras.h"
#include "media/pixels.h"
#include "model/flat_input.h"
#include "model/read_input.h"

namespace cnnscope {
namespace {

uint64_t checksum_of(std::string_view bytes, uint64_t so_far = 0) {
  return crc64_ecma_refl(so_far, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

/// In nanoseconds; 0 for a file that is not there.
int64_t modification_time(const std::filesystem::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return 0;
  return static_cast<int64_t>(status.st_mtim.tv_sec * uint64_t{1'000'000'000} +
                              status.st_mtim.tv_nsec);
}

/// A model that declares a fixed batch usually runs on one picture too, and so much sooner.
GraphPtr graph_for_one(const Feed& feed) {
  const GraphPtr& declared = feed.graph;
  if (feed.batch == 1) return declared;
  std::vector<Shape> shapes = input_shapes_of(*declared);
  shapes[feed.main_input().number][0] = 1;
  try {
    GraphPtr single = feed.network().graph(shapes);
    const auto is_single = [&](const Layer& one, const Layer& many) {
      Shape shape = declared->shape(many.view);
      if (!shape.empty() && shape != single->shape(one.view)) shape[0] = 1;
      return shape == single->shape(one.view);
    };
    return std::ranges::equal(single->layers, declared->layers, is_single) ? single : declared;
  } catch (const Error&) {
    return declared;
  }
}

}  // namespace

Feed scan_feed(const Model& given, const RunOptions& options) {
  const Model model = given.inputs().size() == 1 ? with_picture_input(given, 0) : given;
  Feed feed(model, options);
  if (!feed.main_input().is_picture) {
    fail("{}: a scan feeds pictures, and no input of this model takes one", feed.name());
  }
  if (GraphPtr single = graph_for_one(feed); single != feed.graph) {
    std::vector<bool> pictures(feed.inputs.size());
    pictures[feed.main_input().number] = true;
    feed = {model, options, std::move(single), pictures};
  }
  return feed;
}

Feed resumed_feed(const Model& model, RunOptions options, const Scan& earlier) {
  PictureOptions& asked = options.picture;
  const bool has_own_size = !asked.size.empty();
  const std::vector<InputSpec>& inputs = ModelState::of(model).network.info().inputs;
  if (!has_own_size && std::ranges::any_of(inputs, leaves_size_open)) asked.size = earlier.size;
  const Feed afresh = scan_feed(model, options);
  if (afresh.preprocessing().fit.size != earlier.size) return afresh;
  asked.exactly = asked.sets_range() ? afresh.preprocessing() : earlier.preprocessing;
  asked.exactly->fit = asked.sets_fit() ? afresh.preprocessing().fit : earlier.preprocessing.fit;
  return scan_feed(model, options);
}

Feed scan_feed(const Model& model, const Scan& scan) {
  RunOptions options{
      {.preprocess = "raw", .size = scan.size, .exactly = scan.preprocessing, .masks = scan.masks}};
  for (const auto& [layer, channels] : scan.zero) options.zero[layer] = channels;
  if (scan.classifier.exists()) options.task = "classes";
  Feed feed = scan_feed(model, options);
  feed.follows_positions = scan.follows_positions;
  const Preprocessing& preprocessing = feed.preprocessing();
  const std::vector<int> numbers = layer_numbers(feed, scan);
  const auto fits = [&](int number, const ScannedLayer& layer) {
    if (number == std::ssize(feed.graph->layers)) return false;
    const Layout layout = feed.layout(feed.graph->layers[number].view);
    return layout.extents == layer.extents && layout.channels == std::ssize(layer.channels);
  };
  const auto has_classifier = [&] {
    const ScanClassifier& classifier = scan.classifier;
    const auto found = std::ranges::find(feed.graph->layers, classifier.layer, &Layer::name);
    if (found == feed.graph->layers.end()) return false;
    const Output output(feed, *found, {});
    return output.task == Task::classes && output.classes() == classifier.classes &&
           weights_checksum(feed, numbers.back() + 1, output.number) == classifier.fingerprint;
  };
  if (!std::ranges::equal(numbers, scan.layers, fits) ||
      (scan.classifier.exists() && !has_classifier()) ||
      fingerprint(feed, numbers.back()) != scan.fingerprint ||
      preprocessing.mean.size() != scan.preprocessing.mean.size()) {
    fail<UsageError>("{}: the scan was made with another model, named '{}'", model.path().string(),
                     scan.model);
  }
  return feed;
}

PixelOptions scan_pixels(const PixelOptions& asked, const DataSet& data, const Scan* earlier) {
  if (!asked.needs_choice()) return asked;
  PixelOptions pixels = earlier ? earlier->pixels : asked;
  const bool has_seen_all =
      earlier && std::ranges::count(match_pictures(earlier->data, data), -1) == 0;
  if (has_seen_all || pixels.as_stored || !pixels.window.empty()) return pixels;
  const int64_t own = std::ssize(data.pictures);
  const auto path = [&](int64_t i) {
    return i < own ? data.path(i) : data.root / data.other_parts[i - own];
  };
  pixels.shared.fill_from(
      with_shared_windows(asked, own + std::ssize(data.other_parts), path).shared);
  return pixels;
}

Picture read_pixels(const InputFeed& input, const Scan& scan, ScanPicture& picture) {
  const std::filesystem::path path = scan.data.root / picture.name;
  picture.modified = modification_time(path);
  const auto file = MappedFile::open(path);
  picture.checksum = checksum_of(file->text());
  return as_pixels(decode_picture(file->bytes(), {scan.pixels.as_stored}), scan.pixels,
                   input.layout.channels);
}

std::vector<int> layer_numbers(const Feed& feed, const Scan& scan) {
  std::unordered_map<std::string_view, int> known;
  for (const Layer& layer : feed.graph->layers) known.emplace(layer.name, known.size());
  std::vector<int> numbers;
  numbers.reserve(scan.layers.size());
  for (const ScannedLayer& layer : scan.layers) {
    numbers.push_back(known.contains(layer.name) ? known[layer.name]
                                                 : static_cast<int>(known.size()));
  }
  return numbers;
}

uint64_t fingerprint(const Feed& feed, int last_layer) {
  const ModelFile& origin = ModelState::of(feed.model).origin;
  // The temporary file of a live Keras model holds the date, and so is never the same twice.
  const bool is_dated = !origin.options.name.empty() && feed.model.format().starts_with("Keras");
  uint64_t sum = is_dated ? checksum_of(keras::lasting_description(origin.file))
                          : checksum_of(origin.file->text());
  for (const auto& [name, spec] : origin.options.replace) sum = checksum_of(name + "=" + spec, sum);
  return weights_checksum(feed, 0, last_layer, sum);
}

uint64_t weights_checksum(const Feed& feed, int first, int last, uint64_t so_far) {
  uint64_t sum = so_far;
  for (int number = first; number <= last; ++number) {
    const Layer& layer = feed.graph->layers[number];
    sum = checksum_of(layer.type, sum);
    for (const Weight& weight : layer.weights) {
      const size_t bytes = element_count(weight.values->shape()) * sizeof(float);
      sum = checksum_of({reinterpret_cast<const char*>(weight.values->bytes()), bytes}, sum);
    }
  }
  return sum;
}

std::vector<Tensor> scan_inputs(const Feed& feed, Tensor pixels) {
  std::vector<Tensor> inputs(feed.inputs.size());
  inputs[feed.main_input().number] = feed.main_input().fed(std::move(pixels));
  for (const InputFeed& input : feed.inputs) {
    if (!inputs[input.number])
      inputs[input.number] = Tensor::filled((*feed.graph)[input.node].shape, 0);
  }
  return inputs;
}

std::optional<Output> classifier_output(const Feed& feed, const ClassNames& names,
                                        const std::vector<bool>& scannable) {
  const Head head(feed, names);
  const Output* output = head.main_output(*feed.graph, feed.main_input().node);
  if (!head.detector && output) require_fit(names, {output, 1});
  if (!head.detector && output && output->task == Task::classes && !output->may_be_features &&
      scannable[output->number]) {
    return *output;
  }
  if (names.are_given) {
    fail<UsageError>("{}: it gives no class to a whole picture. Leave out {}", feed.name(),
                     option("labels"));
  }
  return {};
}

std::vector<double> class_probabilities(const Output& output, const Tensor& stored) {
  return output.probabilities(batch_item(output.layout.arranged(stored)).values(), false);
}

Prediction top_class(const Output& output, const Tensor& stored) {
  const std::vector<double> chances = class_probabilities(output, stored);
  if (chances.empty()) return {-1};
  const auto best = std::ranges::max_element(chances);
  return {best - chances.begin(), {}, *best};
}

bool is_unchanged(const std::filesystem::path& file, const std::filesystem::path& root,
                  const ScanPicture& scanned) {
  // Archives often give all their files one time, so that of another file proves nothing.
  if (file == root / scanned.name && scanned.modified != 0 &&
      modification_time(file) == scanned.modified)
    return true;
  try {
    return checksum_of(MappedFile::open(file)->text()) == scanned.checksum;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cnnscope
