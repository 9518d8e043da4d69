#include "features/scan/merge.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "features/scan/tally.h"
#include "model/read_input.h"

namespace cnnscope {
namespace {

void add_layer(ScannedLayer& layer, const ScannedLayer& part, int64_t top,
               std::span<const int32_t> places, std::span<const int64_t> labels) {
  const int64_t channels = std::ssize(layer.channels);
  add_tallies(layer.channels, part.channels);
  for (int64_t c = 0; c < channels; ++c) {
    for (const Hit& hit : part.hits(c)) {
      offer_hit(layer, top, c, {hit.value, places[hit.picture], hit.position});
    }
  }
  for (int64_t k = 0; k < std::ssize(labels); ++k) {
    for (int64_t c = 0; labels[k] >= 0 && c < channels; ++c) {
      layer.class_sums[labels[k] * channels + c] += part.class_sums[k * channels + c];
    }
  }
  std::ranges::transform(layer.sketch, part.sketch, layer.sketch.begin(), std::plus());
}

std::string_view class_of(const DataSet& data, const ScanPicture& picture) {
  return picture.label < 0 ? std::string_view() : data.classes[picture.label];
}

/// Answers for only some pictures would give an accuracy that misleads.
void join_classifiers(Scan& scan, const ScanClassifier& other) {
  if (scan.classifier.exists() && other.exists()) {
    if (other.are_given && !scan.classifier.are_given) scan.classifier = other;
    return;
  }
  scan.classifier = {};
  for (ScanPicture& picture : scan.data.pictures) {
    picture.predicted = -1;
    picture.probability = 0;
  }
}

}  // namespace

void require_alike(const Scan& scan, const Scan& other) {
  const auto require = [](bool same, std::string_view what) {
    if (!same) fail<UsageError>("this scan was made with {}", what);
  };
  const auto same_layer = [](const ScannedLayer& a, const ScannedLayer& b) {
    return a.name == b.name && a.extents == b.extents && a.channels.size() == b.channels.size();
  };
  const auto same_normalization = [](const auto& a, const auto& b) {
    return a.name == b.name && a.mean.size() == b.mean.size();
  };
  const Preprocessing& ours = scan.preprocessing;
  const Preprocessing& theirs = other.preprocessing;
  // The fingerprint covers only the weights that the layers need.
  require(scan.layers.back().name == other.layers.back().name, "other layers or another model");
  require(scan.fingerprint == other.fingerprint, "another model");
  require(scan.size == other.size, fmt::format("the size {}x{}", other.size[0], other.size[1]));
  require(scan.resize == other.resize, fmt::format("{} resizing", other.resize));
  require(ours.fit == theirs.fit, "pictures " + theirs.fit.describe());
  require(ours.mean == theirs.mean && ours.std == theirs.std && ours.bgr == theirs.bgr,
          fmt::format("other preprocessing ({})", theirs.name));
  const auto agree = [](ValueRange a, ValueRange b) {
    return a == b || a == ValueRange() || b == ValueRange();
  };
  require(
      scan.pixels.as_stored == other.pixels.as_stored && scan.pixels.window == other.pixels.window,
      fmt::format("another setting of {} or {}", option("window"), option("as_stored")));
  require(agree(scan.pixels.shared.uint16, other.pixels.shared.uint16) &&
              agree(scan.pixels.shared.float32, other.pixels.shared.float32),
          fmt::format("another bit depth, which {} can make the same for all", option("window")));
  require(scan.zero == other.zero && scan.masks == other.masks,
          other.changes().empty() ? fmt::format("neither {} nor {}", option("zero"), option("mask"))
                                  : other.changes());
  if (scan.classifier.exists() && other.classifier.exists()) {
    require(scan.classifier.layer == other.classifier.layer &&
                scan.classifier.classes == other.classifier.classes &&
                scan.classifier.fingerprint == other.classifier.fingerprint,
            "another model");
  }
  require(scan.top == other.top, fmt::format("top lists of {}", other.top));
  require(std::ranges::equal(scan.layers, other.layers, same_layer) &&
              std::ranges::equal(scan.normalizations, other.normalizations, same_normalization),
          "other layers");
}

std::vector<int32_t> match_pictures(const DataSet& data, const DataSet& part) {
  const std::string root = (data.root / "").string();
  const std::string inner = (part.root / "").string();
  const std::string prefix = inner.starts_with(root) ? inner.substr(root.size()) : "";
  std::vector<int32_t> places;
  places.reserve(part.pictures.size());
  for (const ScanPicture& picture : part.pictures) {
    const std::string name = prefix + picture.name;
    const auto found = std::ranges::lower_bound(data.pictures, name, {}, &ScanPicture::name);
    const bool matches = found != data.pictures.end() && found->name == name;
    places.push_back(matches ? static_cast<int32_t>(found - data.pictures.begin()) : -1);
  }
  return places;
}

void add_pixel_changes(Scan& scan, std::span<const std::string> changes) {
  add_changes(scan.pixel_changes, changes);
  std::ranges::sort(scan.pixel_changes);
}

void add_part(Scan& scan, const Scan& part, std::span<const int32_t> places) {
  using State = ScanPicture::State;
  std::vector<int64_t> labels(part.data.classes.size(), -1);
  for (size_t i = 0; i < places.size(); ++i) {
    const ScanPicture& theirs = part.data.pictures[i];
    if (theirs.state != State::scanned) continue;
    const ScanPicture& ours = scan.data.pictures[places[i]];
    if (ours.state == State::scanned) {
      fail<UsageError>("'{}' is in two of the scans, and would count twice", ours.name);
    }
    if (class_of(scan.data, ours) != class_of(part.data, theirs)) {
      fail<UsageError>("'{}' was scanned under another class", ours.name);
    }
    if (theirs.label >= 0) labels[theirs.label] = ours.label;
  }
  for (size_t i = 0; i < places.size(); ++i) {
    const ScanPicture& theirs = part.data.pictures[i];
    if (places[i] < 0 || theirs.state == State::waiting) continue;
    ScanPicture& ours = scan.data.pictures[places[i]];
    if (ours.state == State::scanned) continue;
    ScanPicture taken = theirs;
    taken.name = std::move(ours.name);
    taken.label = ours.label;
    ours = std::move(taken);
  }
  join_classifiers(scan, part.classifier);
  forget_shortcuts(scan);
  scan.pixels.shared.fill_from(part.pixels.shared);
  add_pixel_changes(scan, part.pixel_changes);
  for (size_t i = 0; i < scan.layers.size(); ++i) {
    add_layer(scan.layers[i], part.layers[i], scan.top, places, labels);
  }
  for (size_t i = 0; i < scan.normalizations.size(); ++i) {
    add_tallies(scan.normalizations[i].channels, part.normalizations[i].channels);
  }
}

DataSet make_data_set(std::vector<LabelledFile> files, std::string root) {
  if (files.empty()) fail("there are no pictures to scan");
  std::ranges::stable_sort(files, {}, &LabelledFile::path);
  const auto same_path = [](const auto& a, const auto& b) { return a.path == b.path; };
  files.erase(std::unique(files.begin(), files.end(), same_path), files.end());
  if (root.empty()) {
    const std::string& first = files.front().path;
    root.assign(first.begin(), std::ranges::mismatch(first, files.back().path).in1);
    root.resize(root.rfind('/'));
  }
  if (!root.ends_with('/')) root += '/';

  DataSet data{std::filesystem::path(root).parent_path()};
  for (const LabelledFile& file : files) {
    const bool repeats = !data.classes.empty() && data.classes.back() == file.label;
    if (!file.label.empty() && !repeats) data.classes.push_back(file.label);
  }
  std::ranges::sort(data.classes);
  data.classes.erase(std::unique(data.classes.begin(), data.classes.end()), data.classes.end());
  data.pictures.reserve(files.size());
  for (const LabelledFile& file : files) {
    const auto label = std::ranges::lower_bound(data.classes, file.label) - data.classes.begin();
    data.pictures.push_back(
        {file.path.substr(root.size()), file.label.empty() ? -1 : static_cast<int32_t>(label)});
  }
  return data;
}

Scan merge(std::span<const Scan* const> parts) {
  if (parts.empty()) fail<UsageError>("there are no scans to merge");
  std::vector<LabelledFile> files;
  std::filesystem::path root = parts[0]->data.root;
  for (const Scan* part : parts) {
    within("the scans cannot be merged", [&] { require_alike(*parts[0], *part); });
    const DataSet& data = part->data;
    while (!(data.root / "").string().starts_with((root / "").string())) root = root.parent_path();
    for (const ScanPicture& picture : data.pictures) {
      files.push_back({data.root / picture.name, std::string(class_of(data, picture))});
    }
  }
  Scan whole = *parts[0];
  whole.data = make_data_set(std::move(files), root);
  clear_tallies(whole);
  for (const Scan* part : parts) add_part(whole, *part, match_pictures(whole.data, part->data));
  return whole;
}

}  // namespace cnnscope
