#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/picture.h"
#include "core/error.h"
#include "core/json.h"
#include "core/text.h"
#include "features/viewer/tiles.h"
#include "model/layout.h"

namespace cnnscope {

/// JSON with arrays beside it, which the page reads in place: the JSON's length in four bytes, the
/// JSON, and then the arrays. Each `add` returns what stands for its arrays in the JSON.
class Packet {
 public:
  nlohmann::json add(std::string_view bytes, std::string_view type = "uint8") {
    const size_t offset = arrays_.size();
    arrays_.append(bytes).append(padding(bytes), '\0');
    return {{"$array", type}, {"offset", offset}, {"bytes", bytes.size()}};
  }
  nlohmann::json add(const std::vector<float>& values) { return add(as_text(values), "float32"); }
  nlohmann::json add(const std::vector<int32_t>& values) { return add(as_text(values), "int32"); }

  nlohmann::json add(const Tiles& tiles) {
    return {{"height", tiles.height},      {"width", tiles.width},
            {"step", tiles.step},          {"channels", add(tiles.channels)},
            {"ranges", add(tiles.ranges)}, {"levels", add(tiles.levels)}};
  }
  /// 8-bit RGB.
  nlohmann::json add(const Picture& rgb) {
    const std::string_view samples(reinterpret_cast<const char*>(rgb.row(0)),
                                   rgb.height * rgb.row_bytes());
    return {{"height", rgb.height}, {"width", rgb.width}, {"rgb", add(samples)}};
  }

  std::string finish(const nlohmann::json& head) const {
    std::string text = json_line(head);
    text.append(padding(text), ' ');
    const std::vector<int32_t> length = {static_cast<int32_t>(text.size())};
    return std::string(as_text(length)).append(text).append(arrays_);
  }

 private:
  template <class Number>
  static std::string_view as_text(const std::vector<Number>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)};
  }
  static size_t padding(std::string_view bytes) { return (4 - bytes.size() % 4) % 4; }

  std::string arrays_;
};

/// The counts that the page warns of. One position cannot show that a channel is dead.
inline nlohmann::json describe_faults(const Layout& layout, const LayerStatistics& statistics) {
  const int64_t dead = std::ranges::count(statistics.channels, ChannelStatistics::Kind::dead,
                                          &ChannelStatistics::kind);
  return {{"dead", layout.positions == 1 ? 0 : dead},
          {"nonFinite", statistics.nans + statistics.infinities}};
}

/// The part of the input that a grid's cells cover: its start and its length along each axis.
inline nlohmann::json describe_cover(const Shape& grid, std::span<const Affine> to_input) {
  nlohmann::json cover;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    cover["first"].push_back(to_input[axis](0));
    cover["size"].push_back(to_input[axis].scale * static_cast<double>(grid[axis]));
  }
  return cover;
}

/// What `work` returns, or a packet that holds its error.
template <class Work>
std::string packet_or_error(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    return Packet().finish({{"error", printable(error.what(), true)}});
  } catch (const std::bad_alloc&) {
    return Packet().finish({{"error", "out of memory. Use a smaller input"}});
  }
}

}  // namespace cnnscope
