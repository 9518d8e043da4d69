#pragma once

#include <cstdint>

// Every limit on input, so that docs/limits.md has one place to agree with. Only the viewer's
// limit on uploads is public, as a server needs it.
namespace cnnscope::limits {

inline constexpr int kRank = 8;
inline constexpr int64_t kTensorElements = int64_t{1} << 33;
/// The extent of an axis that a window slides along or that is resized.
inline constexpr int64_t kSpatialExtent = int64_t{1} << 22;
inline constexpr int64_t kPixels = 268'435'456;
/// Real progressive files have about ten. Each costs a pass over the whole picture.
inline constexpr int kJpegScans = 500;
/// What one compressed entry or data set in a model file may unpack to.
inline constexpr int64_t kUnpackedBytes = int64_t{8} << 30;
/// A model's description without its weights.
inline constexpr int64_t kConfigBytes = int64_t{64} << 20;
/// The numbers, strings and lists in that description.
inline constexpr int64_t kConfigValues = 4'000'000;

inline constexpr int kGraphNodes = 1'000'000;
inline constexpr int kLayers = 100'000;
/// Of a recurrent layer. Each takes about thirty nodes.
inline constexpr int kRecurrentSteps = 4096;
/// The tallies of all of a scan's channels.
inline constexpr int64_t kScanBytes = int64_t{4} << 30;
inline constexpr int kModelInputs = 1024;
inline constexpr int kModelNesting = 64;

}  // namespace cnnscope::limits
