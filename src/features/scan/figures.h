#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/scan.h"
#include "render/canvas.h"

// A scan as sheets, tables and a page.
namespace cnnscope {

inline constexpr const char* kPredictionsFile = "predictions.csv";

/// The most that one sheet file holds.
inline constexpr int64_t kSheetChannels = 64;

/// The hits that are worth showing: a rectifier that did not fire saw nothing.
std::span<const Hit> shown_hits(const ScannedLayer& layer, int64_t channel);
bool has_small_tiles(const Scan& scan, const ScannedLayer& layer);
/// Its maps' receptive field is so wide that only a part of it counts.
bool is_deep(const Scan& scan, const ScannedLayer& layer);

/// Where things are on a sheet. A block is one channel's patches, or its projections, in rows.
struct ScanSheetLayout {
  int64_t height = 0;
  int64_t width = 0;
  int64_t tile_height = 0;
  int64_t tile_width = 0;
  int64_t tiles_across = 0;
  int64_t tile_gap = 0;
  /// How far to the right of the patches their projections are; 0 where there are none.
  int64_t projections = 0;
  std::vector<int64_t> channels;
  /// Of each channel's patches.
  std::vector<Rectangle> blocks;
  /// As (channels, top): what each tile shows of its picture.
  std::vector<Region> fields;
};

/// For each of some channels, its best patches beside their projections.
class ScanSheet {
 public:
  /// `method` names the projections, and is empty where there are none.
  ScanSheet(const Scan& scan, const ScannedLayer& layer, std::span<const int64_t> channels,
            std::string method);

  /// Several threads may paint different tiles at once.
  void paint(size_t panel, size_t rank, const Evidence& evidence);
  /// Also completes the layout.
  Canvas finish();

  ScanSheetLayout layout;
  /// Why some tiles are blank.
  std::set<std::string> gaps;

 private:
  Tensor zoomed(const Tensor& values) const;
  void paint_tile(const Picture& block, size_t rank, const Picture& rgb) const;

  const Scan& scan_;
  const ScannedLayer& layer_;
  std::string method_;
  /// Pixels of the sheet for each of the input.
  double zoom_;
  std::vector<Picture> patches_;
  std::vector<Picture> projections_;
};

/// What the tables and the page are made from.
struct ScanPage {
  struct SheetFile {
    const ScannedLayer* layer;
    std::string file;
    ScanSheetLayout layout;
  };

  const Scan& scan;
  std::vector<Finding> findings;
  std::string method;
  /// From the page's folder to the data set's root.
  std::string way_to_pictures;
  /// By layer and position, the pixels behind each hit.
  std::vector<std::map<int64_t, Region>> fields;
  /// Cuts a position's field to this side around its centre.
  std::function<Region(const ScannedLayer&, int64_t, Region, int64_t)> patch;
  std::vector<SheetFile> sheets = {};
  Evaluation evaluation = scan.evaluation();
  /// The files that were drawn, by what they show: mistakes, classes, or a shortcut's number.
  std::map<std::string, std::string> figures = {};

  const Region& field(const ScannedLayer& layer, int64_t position) const {
    return fields[&layer - scan.layers.data()].at(position);
  }
};

/// A row for each channel.
void write_channels_table(const ScanPage& page, const ByteSink& sink);
/// A row for each hit.
void write_hits_table(const ScanPage& page, const ByteSink& sink);
/// A row for each scanned picture.
void write_predictions_table(const ScanPage& page, const ByteSink& sink);
std::string scan_html(const ScanPage& page);

}  // namespace cnnscope
