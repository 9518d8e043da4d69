#include "formats/tflite/tflite.h"
#include "lowering.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return cnnscope::fuzz_lowering<cnnscope::tflite::recognizes, cnnscope::tflite::open>(data, size);
}
