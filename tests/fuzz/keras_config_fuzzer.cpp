#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "formats/keras/weights.h"

namespace {

using namespace cnnscope;

void give_unit_weights(keras::Network& network) {
  const keras::StoredWeight one{"one", Constant::of(Tensor::filled({1}, 1))};
  for (keras::LayerEntry& entry : network.layers) {
    if (entry.network) give_unit_weights(*entry.network);
    keras::give_weights(entry, std::vector(entry.recipe.slots.size(), one));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const int major : {1, 2, 3}) {
    try {
      const keras::Dialect dialect{major, major == 1, major == 1};
      keras::Network network = keras::read_network(
          keras::parse_json({reinterpret_cast<const char*>(data), size}), dialect);
      give_unit_weights(network);
      keras::settle_weights(network);
      const std::vector<InputSpec> inputs = keras::input_specs(network);
      std::vector<Shape> shapes;
      for (const InputSpec& input : inputs) {
        shapes.push_back(input.shape);
        std::replace(shapes.back().begin(), shapes.back().end(), int64_t{-1}, int64_t{4});
      }
      keras::lower_network(network, dialect, inputs, shapes, {});
    } catch (const Error&) {
      // A refusal is the right answer to a damaged description.
    }
  }
  return 0;
}
