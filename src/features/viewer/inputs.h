#pragma once

#include "cnnscope/explain.h"
#include "features/viewer/packet.h"

// What is shaped as an input, for the page: a picture, or with under two spatial axes, curves.
namespace cnnscope {

nlohmann::json add_input(Packet& packet, const Backdrop& backdrop, int64_t slice);
/// The `projection` of an explanation's first unit, and the `patch` of the input that it sees.
nlohmann::json add_projection(Packet& packet, const Explanation& explanation);

}  // namespace cnnscope
