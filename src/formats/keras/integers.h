#pragma once

#include <string_view>

#include "formats/keras/layer.h"

// Every tensor is computed in float32. Where Keras holds integers, as after an input of uint8
// pixels, the results are wrapped and rounded as its own are.
namespace cnnscope::keras {

struct LayerEntry;

struct IntegerType {
  /// 0 for a tensor that does not hold integers.
  int bits = 0;
  bool is_signed = false;

  /// From a dtype, such as "uint8".
  static IntegerType named(std::string_view dtype);
  bool operator==(const IntegerType&) const = default;
};

/// Makes `y` what the layer gives for inputs that are all of `type`, and returns its type.
IntegerType follow_integers(const LayerEntry& entry, Call& call, IntegerType type, Expr& y);

}  // namespace cnnscope::keras
