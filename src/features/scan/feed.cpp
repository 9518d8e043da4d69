#include "features/scan/feed.h"

#include <isa-l/crc64.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "formats/keras/keras.h"
#include "model/preprocess.h"
#include "model/state.h"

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

int first_picture_input(const Model& model) {
  const std::vector<InputSpec>& inputs = model.state().network.info().inputs;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (picture_axes(inputs[i])) return i;
  }
  fail("{}: a scan feeds pictures, and no input of this model takes one", model.path().string());
}

/// A model that declares a fixed batch usually runs on one picture too, and so much sooner.
GraphPtr graph_for_one(const Job& job, int input, const PictureAxes& axes) {
  const GraphPtr& declared = job.state().graph;
  std::vector<Shape> shapes;
  for (const NamedView& each : declared->inputs) shapes.push_back(declared->shape(each.view));
  if (axes.height == 0 || axes.channels == 0 || shapes[input][0] == 1) return declared;
  shapes[input][0] = 1;
  try {
    GraphPtr single = job.state().model.state().network.graph(shapes);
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

ScanFeed::ScanFeed(const Model& model, const RunOptions& options)
    : job(job_without_inputs(model, options)),
      input(first_picture_input(model)),
      axes(picture_axes(model.state().network.info().inputs[input]).value()),
      preprocessing(job.preprocessing()),
      resize(options.picture.resize) {
  graph = graph_for_one(job, input, axes);
  const Shape shape = graph->shape(graph->inputs[input].view);
  size = {shape[axes.height], shape[axes.width]};
  // A wrong method must not pass for a fault of each picture.
  const Picture speck(1, 1, 1);
  *speck.row(0) = 0;
  picture_values(speck, 1, 2, 2, resize);
}

ScanFeed::ScanFeed(const Model& model, const Scan& scan)
    : ScanFeed(model, RunOptions{{.preprocess = "raw", .size = scan.size, .resize = scan.resize}}) {
  const std::vector<int> numbers = numbers_of(scan);
  const auto fits = [&](int number, const ScannedLayer& layer) {
    if (number == std::ssize(graph->layers)) return false;
    const MapLayout layout(*graph, graph->layers[number].view);
    return layout.extents == layer.extents && layout.channels == std::ssize(layer.channels);
  };
  if (!std::ranges::equal(numbers, scan.layers, fits) ||
      fingerprint(numbers.back()) != scan.fingerprint ||
      preprocessing.mean.size() != scan.preprocessing.mean.size()) {
    fail<UsageError>("{}: the scan was made with another model, named '{}'", model.path().string(),
                     scan.model);
  }
  preprocessing = scan.preprocessing;
}

Tensor ScanFeed::read_pixels(const std::filesystem::path& root, ScanPicture& picture) const {
  const std::filesystem::path path = root / picture.name;
  picture.modified = modification_time(path);
  const auto file = MappedFile::open(path);
  picture.checksum = checksum_of(file->text());
  return picture_values(decode_picture(file->bytes()), std::ssize(preprocessing.mean), size[0],
                        size[1], resize);
}

Tensor ScanFeed::scaled(Tensor pixels, const Shape& shape) const {
  return preprocessed(std::move(pixels), preprocessing, axes, shape);
}

std::vector<int> ScanFeed::numbers_of(const Scan& scan) const {
  std::vector<int> numbers;
  numbers.reserve(scan.layers.size());
  for (const ScannedLayer& layer : scan.layers) {
    const auto found = std::ranges::find(graph->layers, layer.name, &Layer::name);
    numbers.push_back(static_cast<int>(found - graph->layers.begin()));
  }
  return numbers;
}

uint64_t ScanFeed::fingerprint(int last_layer) const {
  const ModelFile& origin = job.state().model.state().origin;
  // The temporary file of a live Keras model holds the date, and so is never the same twice.
  const bool is_dated = !origin.options.name.empty() && keras::recognizes(*origin.file);
  uint64_t sum = is_dated ? checksum_of(keras::lasting_description(origin.file))
                          : checksum_of(origin.file->text());
  for (const auto& [name, spec] : origin.options.replace) sum = checksum_of(name + "=" + spec, sum);
  for (const Layer& layer : std::span(graph->layers).first(last_layer + 1)) {
    sum = checksum_of(layer.type, sum);
    for (const Weight& weight : layer.weights) {
      const size_t bytes = element_count(weight.values->shape()) * sizeof(float);
      sum = checksum_of({reinterpret_cast<const char*>(weight.values->bytes()), bytes}, sum);
    }
  }
  return sum;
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
