#include "formats/onnx/onnx.h"
#include "lowering.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return cnnscope::fuzz_lowering<cnnscope::onnx::recognizes, cnnscope::onnx::open>(data, size);
}
