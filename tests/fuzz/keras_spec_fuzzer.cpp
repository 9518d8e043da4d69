#include <cstddef>
#include <cstdint>

#include "cnnscope/error.h"
#include "formats/keras/keras.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cnnscope;
  const auto ones = [](const std::string&, WeightRole, const Shape& shape) {
    return Constant::lazy(shape, [shape] { return Tensor::filled(shape, 1); });
  };
  try {
    const keras::LayerSpec spec = keras::layer_spec({reinterpret_cast<const char*>(data), size});
    Graph graph;
    const build::Expr x = build::input(graph, "x", {1, 6, 5, 4}, 3);
    spec.build({&x, 1}, ones);
  } catch (const Error&) {
    // A refusal is the right answer to a SPEC that makes no sense.
  }
  return 0;
}
