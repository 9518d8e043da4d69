// What viewer/scan.js is given. Its typedefs describe the same data.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/json.h"
#include "core/text.h"
#include "features/scan/figures.h"
#include "model/statistics.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

/// A page shows only this many of each channel's best classes.
constexpr int64_t kClassesShown = 8;
constexpr size_t kMistakesListed = 100;

/// Long lists go as the bytes of a Float32Array or an Int32Array.
template <class Number>
std::string packed_numbers(const std::vector<Number>& numbers) {
  static_assert(sizeof(Number) == 4);
  return base64({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)});
}

/// A relative address that can mean nothing but this path.
std::string address_of(std::string_view path) {
  std::string address;
  for (const char letter : path) {
    const auto byte = static_cast<uint8_t>(letter);
    const bool plain = (byte < 128 && std::isalnum(byte) != 0) ||
                       std::string_view("/._-").find(letter) != std::string_view::npos;
    address += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return address;
}

class ScanPageData {
 public:
  explicit ScanPageData(const ScanPage& page)
      : page_(page), scan_(page.scan), class_sizes_(scan_.data.class_sizes()) {}

  nlohmann::json whole() {
    nlohmann::json data = {
        {"model", printable(scan_.model)},
        {"folder", printable(scan_.data.root.filename().string())},
        {"way", address_of(page_.way_to_pictures)},
        {"scanned", scan_.data.count(ScanPicture::State::scanned)},
        {"waiting", scan_.data.count(ScanPicture::State::waiting)},
        {"size", scan_.size},
        {"preprocessing", printable(scan_.preprocessing.name) +
                              (scan_.preprocessing.bgr ? ", BGR" : "") +
                              (scan_.preprocessing.has_guess() ? " (a guess)" : "")},
        {"fit", scan_.preprocessing.fit.name},
        {"scaled", scan_.preprocessing.fit.scaled},
        {"method", page_.method},
        {"top", scan_.top},
        {"classesShown", classes_shown()},
        {"changes", printable(scan_.changes())},
        {"answers", answers()},
    };
    for (const char* list : {"classes", "unreadable", "findings", "layers", "pictures"}) {
      data[list] = nlohmann::json::array();
    }
    for (const std::string& name : scan_.data.classes) data["classes"].push_back(printable(name));
    for (const Finding& finding : page_.findings) data["findings"].push_back(of(finding));
    // Shortcuts come first.
    for (size_t i = 0; i < scan_.shortcuts.size(); ++i)
      data["findings"][i]["figure"] = figure(std::to_string(i));
    for (const ScannedLayer& layer : scan_.layers) data["layers"].push_back(of(layer));
    for (const int32_t number : winners_) {
      const ScanPicture& picture = scan_.data.pictures[number];
      data["pictures"].push_back({printable(picture.name), address_of(picture.name)});
    }
    for (const ScanPicture& picture : scan_.data.pictures) {
      if (picture.state != ScanPicture::State::unreadable) continue;
      data["unreadable"].push_back(printable(picture.name + ": " + picture.failure));
    }
    return data;
  }

 private:
  int64_t classes_shown() const { return std::min(kClassesShown, std::ssize(class_sizes_)); }

  /// An output folder's files are those that its page lists under "file".
  nlohmann::json figure(const std::string& key) const {
    const auto found = page_.figures.find(key);
    return found == page_.figures.end() ? nlohmann::json()
                                        : nlohmann::json{{"file", found->second}};
  }

  nlohmann::json answers() const {
    if (!scan_.classifier.exists()) return {};
    const Evaluation& evaluation = page_.evaluation;
    const nlohmann::json none = nlohmann::json::array();
    nlohmann::json data = {{"file", kPredictionsFile},
                           {"headline", evaluation.judged > 0 ? evaluation.headline() : ""},
                           {"matching", evaluation.matching},
                           {"sizes", evaluation.sizes},
                           {"mistakesFigure", figure("mistakes")},
                           {"classesFigure", figure("classes")},
                           {"notes", none},
                           {"columns", none},
                           {"cells", none},
                           {"mistakes", none}};
    for (const Note& note : evaluation.notes) data["notes"].push_back(printable(note.text));
    for (const int32_t k : evaluation.columns)
      data["columns"].push_back(printable(evaluation.name(k)));
    for (const auto& [cell, count] : evaluation.confusion)
      data["cells"].push_back({cell.first, cell.second, count});
    for (size_t i = 0; i < std::min(evaluation.mistakes.size(), kMistakesListed); ++i) {
      const ScanPicture& picture = scan_.data.pictures[evaluation.mistakes[i]];
      data["mistakes"].push_back({printable(picture.name), address_of(picture.name),
                                  printable(evaluation.name(picture.predicted)),
                                  picture.probability});
    }
    return data;
  }

  static nlohmann::json of(const Finding& finding) {
    nlohmann::json places = nlohmann::json::array();
    for (const Finding::Place& place : finding.places) {
      places.push_back({{"layer", printable(place.layer)},
                        {"text", place.text},
                        {"channels", place.channels},
                        {"originals", place.originals}});
    }
    nlohmann::json advice = nlohmann::json::array();
    for (const std::string& line : finding.advice) advice.push_back(printable(line));
    return {{"kind", finding.kind},
            {"text", printable(finding.text)},
            {"places", places},
            {"advice", advice}};
  }

  static nlohmann::json of(const ScanPage::SheetFile& sheet) {
    const ScanSheetLayout& layout = sheet.layout;
    nlohmann::json corners = nlohmann::json::array();
    for (const Rectangle& block : layout.blocks) corners.push_back({block.top, block.left});
    return {{"file", address_of(sheet.file)},
            {"size", {layout.height, layout.width}},
            {"tile", {layout.tile_height, layout.tile_width}},
            {"across", layout.tiles_across},
            {"gap", layout.tile_gap},
            {"projections", layout.projections},
            {"channels", layout.channels},
            {"corners", corners}};
  }

  nlohmann::json of(const ScannedLayer& layer) {
    nlohmann::json data = {{"name", printable(layer.name)},  {"type", printable(layer.type)},
                           {"extents", layer.extents},       {"field", layer.field},
                           {"count", layer.channels.size()}, {"sheets", nlohmann::json::array()}};
    for (const ScanPage::SheetFile& sheet : page_.sheets) {
      if (sheet.layer == &layer) data["sheets"].push_back(of(sheet));
    }
    add_statistics(layer, data);
    add_hits(layer, data);
    return data;
  }

  void add_statistics(const ScannedLayer& layer, nlohmann::json& data) const {
    std::vector<float> statistics;
    std::vector<int32_t> best_classes;
    std::vector<float> best_means;
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      const ChannelTally& tally = layer.channels[c];
      const ClassResponse response = layer.response(c, class_sizes_);
      for (const double figure : {tally.count > 0 ? tally.mean : NAN, std::sqrt(tally.variance()),
                                  tally.sparsity(), double{tally.highest}, response.selectivity}) {
        statistics.push_back(static_cast<float>(figure));
      }
      const auto mean = [&](int64_t k) { return response.means[k]; };
      for (const int64_t k : strongest_first(std::ssize(class_sizes_), kClassesShown, mean)) {
        best_classes.push_back(static_cast<int32_t>(k));
        best_means.push_back(static_cast<float>(response.means[k]));
      }
    }
    data["statistics"] = packed_numbers(statistics);
    data["bestClasses"] = packed_numbers(best_classes);
    data["bestMeans"] = packed_numbers(best_means);
  }

  /// The median side of the deep tiles that were drawn for maps of this size, or else the input's.
  int64_t usual_side(const ScannedLayer& layer) const {
    std::vector<int64_t> sides;
    for (const ScanPage::SheetFile& sheet : page_.sheets) {
      if (sheet.layer->extents != layer.extents || !is_deep(scan_, *sheet.layer)) continue;
      for (const Region& field : sheet.layout.fields) {
        if (!field.size.empty()) sides.push_back(std::ranges::max(field.size));
      }
    }
    std::ranges::sort(sides);
    return sides.empty() ? std::ranges::max(scan_.size) : sides[sides.size() / 2];
  }

  void add_hits(const ScannedLayer& layer, nlohmann::json& data) {
    const int64_t side = is_deep(scan_, layer) ? usual_side(layer) : INT32_MAX;
    std::map<int64_t, const Region*> drawn;
    for (const ScanPage::SheetFile& sheet : page_.sheets) {
      const ScanSheetLayout& layout = sheet.layout;
      for (size_t i = 0; sheet.layer == &layer && i < layout.fields.size(); ++i) {
        if (!layout.fields[i].size.empty() && is_deep(scan_, layer))
          drawn[layout.channels[i / scan_.top] * scan_.top + i % scan_.top] = &layout.fields[i];
      }
    }
    std::vector<float> values(layer.top.size());
    std::vector<int32_t> pictures(layer.top.size(), -1);
    std::vector<int32_t> places(layer.top.size());
    std::vector<int32_t> boxes;
    std::map<int64_t, int32_t> box_numbers;
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      int64_t at = c * scan_.top;
      for (const Hit& hit : shown_hits(layer, c)) {
        const auto [winner, is_new] = winner_numbers_.try_emplace(hit.picture, winners_.size());
        if (is_new) winners_.push_back(hit.picture);
        // A drawn hit has a box of its own, and the others share their position's.
        const bool is_drawn = drawn.contains(at);
        const auto [box, is_new_box] =
            box_numbers.try_emplace(is_drawn ? -1 - at : hit.position, box_numbers.size());
        if (is_new_box) {
          const Region field =
              is_drawn ? *drawn[at]
                       : page_.patch(layer, hit.position, page_.field(layer, hit.position), side);
          boxes.insert(boxes.end(), field.first.begin(), field.first.end());
          boxes.insert(boxes.end(), field.size.begin(), field.size.end());
        }
        values[at] = hit.value;
        pictures[at] = winner->second;
        places[at++] = box->second;
      }
    }
    data["values"] = packed_numbers(values);
    data["pictures"] = packed_numbers(pictures);
    data["places"] = packed_numbers(places);
    data["boxes"] = packed_numbers(boxes);
  }

  const ScanPage& page_;
  const Scan& scan_;
  std::vector<int64_t> class_sizes_;
  /// The pictures that the page names, and their numbers there.
  std::vector<int32_t> winners_;
  std::map<int32_t, int32_t> winner_numbers_;
};

}  // namespace

std::string scan_html(const ScanPage& page) {
  const std::string data = json_line(ScanPageData(page).whole());
  return web_page("scan", page.scan.model + " · scan", data, true);
}

}  // namespace cnnscope
