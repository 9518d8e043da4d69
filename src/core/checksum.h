#pragma once

#include <isa-l/crc.h>

#include <cstdint>
#include <string_view>

namespace cnnscope {

/// The CRC-32 of zip and PNG files, carried on from that of earlier bytes.
inline uint32_t continued_crc(uint32_t so_far, std::string_view bytes) {
  return crc32_gzip_refl(so_far, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

}  // namespace cnnscope
