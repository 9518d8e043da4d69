#pragma once

#include "ops/primitive.h"

// Primitives that only move values.
namespace cnnscope::prim {

/// Axes of two shapes that hold the same values between them. Axes of extent 1 are in no group.
struct AxisGroup {
  Axes from;
  Axes to;
};
/// The finest such grouping of two shapes of one size, which must not be 0.
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

class Reshape final : public Primitive {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}
  CNNSCOPE_PRIMITIVE("reshape");
  bool is_view() const override { return true; }

 private:
  Shape shape_;
};

class Transpose final : public Primitive {
 public:
  explicit Transpose(Axes order) : order_(std::move(order)) {}
  CNNSCOPE_PRIMITIVE("transpose");
  const Axes& order() const { return order_; }

 private:
  Axes order_;
};

/// Repeats axes of extent 1.
class Broadcast final : public Primitive {
 public:
  explicit Broadcast(Shape shape) : shape_(std::move(shape)) {}
  CNNSCOPE_PRIMITIVE("broadcast");

 private:
  Shape shape_;
};

/// Where a small array lies in a large one: its position i is the large one's start + i * step.
struct Lattice {
  Shape starts;
  Shape steps;
};

class Slice final : public Primitive {
 public:
  Slice(Lattice lattice, Shape shape) : lattice_(std::move(lattice)), shape_(std::move(shape)) {}
  CNNSCOPE_PRIMITIVE("slice");
  const Lattice& lattice() const { return lattice_; }

 private:
  Lattice lattice_;
  Shape shape_;
};

/// The adjoint of Slice: padding around the input and, with steps, between its values.
class Pad final : public Primitive {
 public:
  Pad(Lattice lattice, Shape shape, float value = 0)
      : lattice_(std::move(lattice)), shape_(std::move(shape)), value_(value) {}
  CNNSCOPE_PRIMITIVE("pad");
  const Lattice& lattice() const { return lattice_; }
  float value() const { return value_; }

 private:
  Lattice lattice_;
  Shape shape_;
  float value_;
};

class Concatenate final : public Primitive {
 public:
  explicit Concatenate(int axis) : axis_(axis) {}
  CNNSCOPE_PRIMITIVE("concatenate");
  CNNSCOPE_STRIPS;
  int axis() const { return axis_; }

 private:
  Lattice place_of(const Site& site, int input) const;
  int axis_;
};

/// What an element-wise primitive reads of an input that is broadcast to `output`.
Box broadcast_reads(const Shape& input, const Shape& output, const Box& box);

}  // namespace cnnscope::prim
