#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "cnnscope/error.h"
#include "cnnscope/scan_result.h"
#include "core/checksum.h"

// Reads a checkpoint, with the checksum that would otherwise stop every change, and uses it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cnnscope;
  std::string file(reinterpret_cast<const char*>(data), size);
  const uint32_t checksum = continued_crc(0, file);
  file.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  try {
    const Scan scan = Scan::decode(file);
    for (const ScannedLayer& layer : scan.layers) {
      for (const Hit& hit : layer.hits(0)) layer.position(hit);
    }
    merge(std::array{&scan}).findings();
  } catch (const Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
