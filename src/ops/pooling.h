#pragma once

#include "core/window.h"
#include "ops/primitive.h"

// Max pooling and its adjoints. Average pooling is linear, and so a Resample.
namespace cnnscope::prim {

/// A switch is the sum of a position's coordinates times `numbering`. An axis with 0 there is left
/// out, and a value keeps its own coordinate along it.
struct Switching {
  Window window;
  Shape unpooled;
  Shape numbering;
};

/// Row-major over the spatial axes of one channel.
Shape plane_numbering(const Shape& unpooled);

class MaxPool final : public Primitive {
 public:
  explicit MaxPool(Window window) : window_(std::move(window)) {}
  CNNSCOPE_PRIMITIVE("max pool");
  CNNSCOPE_STRIPS;
  const Window& window() const { return window_; }
  bool takes_epilogue() const override { return true; }

 private:
  Window window_;
};

class MaxPoolSwitches final : public Primitive {
 public:
  /// `with_maxima` adds a leading axis of 2: the switches, and then the bits of the maxima, which
  /// saves reading the input twice.
  explicit MaxPoolSwitches(Switching switching, bool with_maxima = false)
      : s_(std::move(switching)), with_maxima_(with_maxima) {}
  CNNSCOPE_PRIMITIVE("max pool switches");
  DType output_type() const override { return DType::int32; }

 private:
  Switching s_;
  bool with_maxima_;
};

/// Puts each value of its first input where the second, the switches, says.
class Unpool final : public Primitive {
 public:
  /// Where two windows chose one position, unpooling assigns, and max pooling's gradient adds.
  enum class Overlap { assign, add };

  Unpool(Switching switching, Overlap overlap) : s_(std::move(switching)), overlap_(overlap) {}
  CNNSCOPE_PRIMITIVE("unpool");
  const Window& window() const { return s_.window; }
  DType input_type(int input) const override { return input == 1 ? DType::int32 : DType::float32; }

 private:
  Switching s_;
  Overlap overlap_;
};

/// The adjoint of Unpool: picks the values at the switches.
class PickSwitched final : public Primitive {
 public:
  explicit PickSwitched(Switching switching) : s_(std::move(switching)) {}
  CNNSCOPE_PRIMITIVE("pick switched");
  DType input_type(int input) const override { return input == 1 ? DType::int32 : DType::float32; }

 private:
  Switching s_;
};

}  // namespace cnnscope::prim
