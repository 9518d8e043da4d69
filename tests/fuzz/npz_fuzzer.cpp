#include <cstddef>
#include <cstdint>

#include "cnnscope/error.h"
#include "media/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    cnnscope::decode_npz({reinterpret_cast<const char*>(data), size});
  } catch (const cnnscope::Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
