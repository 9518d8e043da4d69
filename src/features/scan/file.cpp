// A scan's stored form. One list of fields serves both writing and reading.

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "core/checksum.h"
#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "features/scan/tally.h"
#include "media/own_files.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

constexpr uint16_t kScanVersion = 3;

static_assert(std::endian::native == std::endian::little);

void require_sound(bool holds) {
  if (!holds) fail("this scan is damaged");
}

/// `Record` is const for writing.
template <class File, class Record>
void transfer_record(File& file, Record& r) {
  using Kind = std::remove_const_t<Record>;
  const auto fields = [&](auto&... each) { (file.field(each), ...); };
  if constexpr (std::is_same_v<Kind, Scan>) {
    fields(r.model, r.fingerprint, r.size, r.resize, r.preprocessing.name, r.preprocessing.mean,
           r.preprocessing.std, r.preprocessing.bgr, r.top, r.data.root, r.data.classes,
           r.data.pictures, r.layers, r.normalizations);
    if constexpr (!std::is_const_v<Record>) r.follows_positions = false;
    if (file.version == 1) return;
    auto& fit = r.preprocessing.fit;
    fields(r.preprocessing.guessed, r.preprocessing.order_guessed, fit.name, fit.scaled,
           fit.rounds_to_even, fit.fill);
    fields(r.pixels.window, r.pixels.as_stored, r.pixels.shared.uint16, r.pixels.shared.float32,
           r.pixel_changes);
    if (file.version == 2) return;
    fields(fit.fills_at_end, r.follows_positions, r.zero, r.masks, r.classifier,
           r.has_sought_shortcuts, r.shortcuts);
  } else if constexpr (std::is_same_v<Kind, ZeroedChannels>) {
    fields(r.layer, r.channels);
  } else if constexpr (std::is_same_v<Kind, std::array<double, 4>>) {
    fields(r[0], r[1], r[2], r[3]);
  } else if constexpr (std::is_same_v<Kind, ScanClassifier>) {
    fields(r.layer, r.classes, r.fingerprint, r.labels, r.are_given, r.are_assumed);
  } else if constexpr (std::is_same_v<Kind, Shortcut>) {
    fields(r.predicted, r.box, r.mask, r.picture_size, r.sizes_differ, r.pictures, r.layer,
           r.channels, r.sampled, r.marked, r.others_sampled, r.others_marked, r.tried,
           r.won_by_pasting, r.changed_by_mask, r.changed_by_zero, r.others_changed_by_zero);
  } else if constexpr (std::is_same_v<Kind, ValueRange>) {
    fields(r.black, r.white);
  } else if constexpr (std::is_same_v<Kind, ScanPicture>) {
    fields(r.name, r.label, r.state, r.modified, r.checksum, r.failure);
    if (file.version > 2) fields(r.predicted, r.probability);
  } else if constexpr (std::is_same_v<Kind, ScannedLayer>) {
    fields(r.name, r.type, r.extents, r.field, r.rectified, r.channels, r.top, r.class_sums,
           r.sketch);
  } else if constexpr (std::is_same_v<Kind, ChannelTally>) {
    fields(r.count, r.zeros, r.mean, r.squares, r.lowest, r.highest);
  } else if constexpr (std::is_same_v<Kind, Hit>) {
    fields(r.value, r.picture, r.position);
  } else {
    fields(r.name, r.mean, r.variance, r.channels);
  }
}

template <class T>
concept StoredPlainly = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept StoredAsList = requires(T list) {
  list.resize(0);
};

class ScanWriter {
 public:
  static constexpr uint16_t version = kScanVersion;

  explicit ScanWriter(const std::function<void(std::string_view)>& sink) : sink_(sink) {}

  template <class T>
  void field(const T& value) {
    if constexpr (StoredPlainly<T>) {
      bytes(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      field(value.native());
    } else if constexpr (!StoredAsList<T>) {
      transfer_record(*this, value);
    } else if constexpr (field(uint64_t{value.size()}); StoredPlainly<typename T::value_type>) {
      bytes(value.data(), value.size() * sizeof value[0]);
    } else {
      for (const auto& item : value) field(item);
    }
  }
  void bytes(const void* data, size_t count) {
    waiting_.append(static_cast<const char*>(data), count);
    if (waiting_.size() >= size_t{1} << 16) flush();
  }
  void finish() {
    flush();
    field(checksum_);
    flush();
  }

 private:
  void flush() {
    checksum_ = continued_crc(checksum_, waiting_);
    sink_(waiting_);
    waiting_.clear();
  }

  const std::function<void(std::string_view)>& sink_;
  std::string waiting_;
  uint32_t checksum_ = 0;
};

/// Allocates only for what the file really holds.
class ScanReader {
 public:
  explicit ScanReader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T next() {
    T value{};
    field(value);
    return value;
  }
  template <class T>
  void field(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = next<uint8_t>() != 0;
    } else if constexpr (StoredPlainly<T>) {
      bytes(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      value = next<std::string>();
    } else if constexpr (!StoredAsList<T>) {
      transfer_record(*this, value);
    } else if constexpr (auto count = next<uint64_t>(); StoredPlainly<typename T::value_type>) {
      require_sound(count <= rest_.size() / sizeof value[0]);
      value.resize(count);
      bytes(value.data(), count * sizeof value[0]);
    } else {
      for (; count > 0; --count) field(value.emplace_back());
    }
  }
  bool at_end() const { return rest_.empty(); }

  uint16_t version = 0;

 private:
  void bytes(void* to, size_t count) {
    require_sound(count <= rest_.size());
    if (count > 0) std::memcpy(to, rest_.data(), count);
    rest_.remove_prefix(count);
  }

  std::string_view rest_;
};

/// Such a name cannot lead out of the root.
bool is_plain_name(const std::string& name) {
  const std::string enclosed = "/" + name + "/";
  return enclosed.find("//") == std::string::npos && enclosed.find("/../") == std::string::npos &&
         name.find('\0') == std::string::npos;
}

void check_data_set(const DataSet& data) {
  require_sound(data.root.is_absolute() && data.root == data.root.lexically_normal() &&
                !data.root.native().starts_with("//") && !data.pictures.empty());
  require_sound(std::ranges::adjacent_find(data.classes, std::greater_equal()) ==
                data.classes.end());
  require_sound(std::ranges::adjacent_find(data.pictures, std::greater_equal(),
                                           &ScanPicture::name) == data.pictures.end());
  for (const ScanPicture& picture : data.pictures) {
    require_sound(is_plain_name(picture.name) && picture.label >= -1 &&
                  picture.label < std::ssize(data.classes) &&
                  picture.state >= ScanPicture::State::waiting &&
                  picture.state <= ScanPicture::State::unreadable);
  }
}

void check_tallies(const std::vector<ChannelTally>& tallies) {
  require_sound(!tallies.empty());
  for (const ChannelTally& tally : tallies) {
    require_sound(tally.zeros >= 0 && tally.zeros <= tally.count &&
                  tally.count < int64_t{1} << 53 && std::isfinite(tally.mean) &&
                  tally.squares >= 0 && (tally.count == 0 || tally.lowest <= tally.highest));
  }
}

void check_scanned_layer(const Scan& scan, const ScannedLayer& layer) {
  const size_t channels = layer.channels.size();
  check_tallies(layer.channels);
  require_sound(layer.extents.size() <= limits::kRank && layer.field.size() == 2 &&
                layer.top.size() == channels * scan.top &&
                layer.class_sums.size() == channels * scan.data.classes.size() &&
                layer.sketch.size() == (channels + 1) * kSketchBuckets);
  const int64_t positions = element_count(layer.extents);
  for (const Hit& hit : layer.top) {
    require_sound(hit.position >= 0 && hit.position < positions);
    require_sound(hit.picture == -1 ||
                  (hit.picture >= 0 && hit.picture < std::ssize(scan.data.pictures) &&
                   scan.data.pictures[hit.picture].state == ScanPicture::State::scanned &&
                   std::isfinite(hit.value)));
  }
}

void check_answers(const Scan& scan) {
  const auto is_below = [](int64_t end) { return [end](int64_t n) { return n >= 0 && n < end; }; };
  const ScanClassifier& classifier = scan.classifier;
  require_sound(is_below(INT32_MAX)(classifier.classes) &&
                (classifier.labels.empty() || std::ssize(classifier.labels) == classifier.classes));
  for (const ScanPicture& picture : scan.data.pictures) {
    require_sound(picture.predicted >= -1 && picture.predicted < classifier.classes &&
                  std::isfinite(picture.probability));
  }
  for (const Shortcut& each : scan.shortcuts) {
    const auto layer = std::ranges::find(scan.layers, each.layer, &ScannedLayer::name);
    require_sound(is_below(classifier.classes)(each.predicted) && each.box.size() == 4 &&
                  std::ranges::all_of(each.box, is_below(limits::kSpatialExtent + 1)) &&
                  each.mask.size() == 4 && each.picture_size.size() == 2 &&
                  !each.pictures.empty() &&
                  std::ranges::all_of(each.pictures, is_below(std::ssize(scan.data.pictures))) &&
                  layer != scan.layers.end() &&
                  std::ranges::all_of(each.channels, is_below(std::ssize(layer->channels))));
  }
}

void check_scan(const Scan& scan) {
  require_sound(scan.size.size() == 2 && scan.size[0] > 0 && scan.size[1] > 0 && scan.top >= 1 &&
                scan.top <= kMostTop && !scan.preprocessing.mean.empty() &&
                scan.preprocessing.mean.size() == scan.preprocessing.std.size() &&
                (!scan.preprocessing.bgr || scan.preprocessing.mean.size() >= 3) &&
                !scan.layers.empty());
  const Fit& fit = scan.preprocessing.fit;
  const auto is_extent = [](int64_t extent) {
    return extent > 0 && extent <= limits::kSpatialExtent;
  };
  require_sound(fit.scaled.size() == 2 && std::ranges::all_of(fit.scaled, is_extent) &&
                !fit.fill.empty() &&
                (fit.name == "stretch" || fit.name == "crop" || fit.name == "letterbox"));
  require_sound(scan.pixels.window.empty() || scan.pixels.window.size() == 2);
  check_data_set(scan.data);
  check_answers(scan);
  for (const ScannedLayer& layer : scan.layers) check_scanned_layer(scan, layer);
  for (const ScannedNormalization& layer : scan.normalizations) {
    check_tallies(layer.channels);
    require_sound(layer.mean.size() == layer.channels.size() &&
                  layer.variance.size() == layer.channels.size());
  }
}

}  // namespace

void Scan::encode(const std::function<void(std::string_view)>& sink) const {
  ScanWriter file(sink);
  file.bytes(kScanMark.data(), kScanMark.size());
  file.field(kScanVersion);
  file.field(*this);
  file.finish();
}

Scan Scan::decode(std::string_view bytes) {
  if (!bytes.starts_with(kScanMark)) fail("this is not a scan");
  ScanReader file(bytes.substr(kScanMark.size()));
  file.version = file.next<uint16_t>();
  if (file.version < 1 || file.version > kScanVersion) {
    fail("this scan is of version {}, and only those up to {} are known here. Update cnnscope",
         file.version, kScanVersion);
  }
  Scan scan = file.next<Scan>();
  require_sound(file.next<uint32_t>() == continued_crc(0, bytes.substr(0, bytes.size() - 4)) &&
                file.at_end());
  Fit& fit = scan.preprocessing.fit;
  fit.size = scan.size;
  fit.resize = scan.resize;
  // Version 1 stretched every picture, and took its samples as they were stored.
  if (file.version == 1) fit.scaled = scan.size;
  if (file.version == 1) scan.pixels.as_stored = true;
  check_scan(scan);
  scan.preprocessing.reason = "as the scan was made";
  return scan;
}

void Scan::check_replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  if (exists(symlink_status(path, ignored)) && !file_signature(path).starts_with(kScanMark)) {
    fail<UsageError>(
        "{}: this is not a scan, and will not be replaced. Move it, or write elsewhere",
        path.string());
  }
}

void Scan::save(const std::filesystem::path& path) const {
  check_replaceable(path);
  OutputFile file(path);
  encode([&](std::string_view piece) { file.write(piece); });
  file.commit();
}

Scan Scan::load(const std::filesystem::path& path) {
  return within(path.string(), [&] { return decode(MappedFile::open(path)->text()); });
}

}  // namespace cnnscope
