// A scan as CSV.
#include <fmt/ranges.h>

#include <map>

#include "features/scan/figures.h"
#include "media/own_files.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

/// With more classes than this, their means would be most of a file that nothing could open.
constexpr size_t kMostClassColumns = 256;

std::string csv_number(double value) {
  return std::isfinite(value) ? fmt::format("{:.9g}", value) : "";
}

/// By layer and channel, the earlier channel that it repeats.
std::map<std::string, std::map<int64_t, std::string>> originals_in(const ScanPage& page) {
  std::map<std::string, std::map<int64_t, std::string>> originals;
  for (const Finding& finding : page.findings) {
    for (const Finding::Place& place : finding.places) {
      for (size_t i = 0; i < place.originals.size(); ++i) {
        originals[place.layer][place.channels[i]] = std::to_string(place.originals[i]);
      }
    }
  }
  return originals;
}

}  // namespace

void write_channels_table(const ScanPage& page, const ByteSink& sink) {
  const DataSet& data = page.scan.data;
  const std::vector<int64_t> class_sizes = data.class_sizes();
  const int64_t pictures = data.count(ScanPicture::State::scanned);
  const size_t columns = data.classes.size() <= kMostClassColumns ? data.classes.size() : 0;
  std::string rows(kChannelsHeading);
  for (size_t k = 0; k < columns; ++k) rows += "," + csv_text("mean:" + data.classes[k]);
  sink(rows + "\n");
  auto originals_by_layer = originals_in(page);
  for (const ScannedLayer& layer : page.scan.layers) {
    std::map<int64_t, std::string>& originals = originals_by_layer[layer.name];
    const std::string name = csv_text(layer.name);
    rows.clear();
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      const ChannelTally& tally = layer.channels[c];
      const ClassResponse response = layer.response(c, class_sizes);
      rows += fmt::format("{},{},{},{},{},{:d},{},{},{},{},{},{}", name, c,
                          csv_number(tally.count > 0 ? tally.mean : NAN),
                          csv_number(tally.variance()), csv_number(tally.sparsity()), tally.fires(),
                          csv_number(tally.lowest), csv_number(tally.highest),
                          pictures * element_count(layer.extents) - tally.count, originals[c],
                          response.best < 0 ? "" : csv_text(data.classes[response.best]),
                          csv_number(response.selectivity));
      for (size_t k = 0; k < columns; ++k) rows += "," + csv_number(response.means[k]);
      rows += '\n';
    }
    sink(rows);
  }
}

void write_predictions_table(const ScanPage& page, const ByteSink& sink) {
  const DataSet& data = page.scan.data;
  const auto number = [](int32_t k) { return k < 0 ? "" : std::to_string(k); };
  std::string rows = std::string(kPredictionsHeading) + "\n";
  for (const ScanPicture& picture : data.pictures) {
    if (picture.state != ScanPicture::State::scanned) continue;
    const int32_t truth = page.evaluation.true_class(picture);
    rows += fmt::format("{},{},{},{},{},{},{}\n", csv_text(picture.name),
                        picture.label < 0 ? "" : csv_text(data.classes[picture.label]),
                        csv_text(page.evaluation.name(picture.predicted)),
                        csv_number(picture.predicted < 0 ? NAN : picture.probability),
                        number(truth < 0 ? -1 : truth == picture.predicted), number(truth),
                        number(picture.predicted));
  }
  sink(rows);
}

void write_hits_table(const ScanPage& page, const ByteSink& sink) {
  const DataSet& data = page.scan.data;
  sink(std::string(kHitsHeading) + "\n");
  for (const ScannedLayer& layer : page.scan.layers) {
    const std::string name = csv_text(layer.name);
    std::map<int64_t, std::string> places;
    std::string rows;
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      int64_t rank = 0;
      for (const Hit& hit : layer.hits(c)) {
        std::string& place = places[hit.position];
        if (place.empty()) {
          const Region& field = page.field(layer, hit.position);
          place = fmt::format("{},{},{}", fmt::join(layer.position(hit), " "),
                              fmt::join(field.first, ","), fmt::join(field.size, ","));
        }
        const ScanPicture& picture = data.pictures[hit.picture];
        rows += fmt::format("{},{},{},{},{},{},{}\n", name, c, ++rank, hit.value,
                            csv_text(picture.name),
                            picture.label < 0 ? "" : csv_text(data.classes[picture.label]), place);
      }
    }
    sink(rows);
  }
}

}  // namespace cnnscope
