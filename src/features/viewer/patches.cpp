#include "features/viewer/patches.h"

#include "core/text.h"
#include "features/viewer/packet.h"
#include "render/raster.h"

namespace cnnscope {

Scan load_viewer_scan(const Model& model, const std::filesystem::path& path, int threads) {
  std::error_code ignored;
  const auto file = std::filesystem::is_directory(path, ignored) ? path / kScanFile : path;
  if (!std::filesystem::exists(file, ignored)) {
    fail<UsageError>("{}: there is no scan here. Give {} the folder that a scan was written to",
                     path.string(), option("scan"));
  }
  Scan scan = Scan::load(file);
  within(path.string(), [&] {
    scan.require_pictures();
    try {
      evidence_for(model, scan, scan.layers.at(0).name, 0, {.method = "none", .threads = threads});
    } catch (const UsageError&) {
      fail<UsageError>(
          "this scan was made with another model, named '{}'. Scan the pictures again with this "
          "one",
          scan.model);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A picture has gone or changed. That costs only the channels that need it.
    }
  });
  return scan;
}

std::string best_patches(const Model& model, const Scan& scan, const std::string& layer,
                         int64_t channel, const ScanDrawing& drawing) {
  const std::vector<Evidence> evidence = evidence_for(model, scan, layer, channel, drawing);
  const ScannedLayer& scanned = scan.layer(layer);
  const std::span<const Hit> hits = scanned.hits(channel);
  Packet packet;
  nlohmann::json patches = nlohmann::json::array();
  for (size_t i = 0; i < evidence.size() && !scanned.is_dead(channel); ++i) {
    if (evidence[i].patch.size() == 0 || (scanned.rectified && hits[i].value <= 0)) continue;
    patches.push_back({{"name", scan.data.pictures[hits[i].picture].name},
                       {"value", hits[i].value},
                       {"patch", packet.add(pixel_picture(evidence[i].patch))},
                       {"projection", packet.add(signed_picture(evidence[i].projection))}});
  }
  return packet.finish({{"patches", std::move(patches)},
                        {"pictures", scan.data.count(ScanPicture::State::scanned)}});
}

}  // namespace cnnscope
