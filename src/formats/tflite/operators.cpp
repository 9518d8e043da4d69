#include "formats/tflite/operators.h"

#include <algorithm>

#include "formats/tflite/tflite.h"

namespace cnnscope::tflite {
namespace {

using Family = OperatorFamily<Operator>;

constexpr Family kFamilies[] = {
    {"Convolution, pooling and resizing", window_operators},
    {"Arithmetic and activations", arithmetic_operators},
    {"Shapes and indexing", shape_operators},
    {"Loops and calls", control_operators},
    {"Detection", detection_operators},
    {"MediaPipe", mediapipe_operators},
};

}  // namespace

const Operator& operator_for(std::string_view type) {
  for (const Family& family : kFamilies) {
    const auto row = std::ranges::find(family.rows(), type, &Operator::name);
    if (row != family.rows().end()) return *row;
  }
  if (type == "edgetpu-custom-op" || type == "ethos-u") {
    fail<Unsupported>("is code for an accelerator. Use the file that was given to its compiler");
  }
  fail<Unsupported>("is an operator that is not supported");
}

OperatorNames supported_operators() { return operator_names(kFamilies, &Operator::name); }

}  // namespace cnnscope::tflite
