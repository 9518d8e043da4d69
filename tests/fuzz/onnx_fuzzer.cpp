#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cnnscope/error.h"
#include "formats/onnx/onnx.h"

// Parses a model, and lowers it with every open extent but the batch set to 16.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cnnscope;
  const auto file =
      std::make_shared<const MappedFile>(std::as_bytes(std::span(data, size)), nullptr);
  if (!onnx::recognizes(*file)) return 0;
  try {
    const auto source = onnx::open("fuzzed.onnx", file);
    std::vector<Shape> shapes;
    for (const InputSpec& input : source->info().inputs) {
      Shape& shape = shapes.emplace_back(input.shape);
      if (!shape.empty() && shape[0] == -1) shape[0] = 1;
      std::ranges::replace(shape, -1, 16);
    }
    source->lower(shapes, {});
  } catch (const Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}
