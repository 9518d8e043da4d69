#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/box.h"
#include "core/constant.h"
#include "core/window.h"
#include "kernels/epilogue.h"

namespace cnnscope {

class Primitive;
using PrimitivePtr = std::shared_ptr<const Primitive>;
/// A node's number in its graph. Each node has one value, and comes after its inputs.
using ValueId = int;

/// The shapes at one use of a primitive.
struct Site {
  std::vector<Shape> inputs;
  Shape output;
};

/// Whether a plan will run once or often, which decides how much preparing weights is worth.
enum class Usage { once, repeated };

/// Computes a prepared primitive. Inputs that it packed when it was prepared are passed empty.
/// A primitive that takes an epilogue writes through that alone, and the others fill `output`.
using Kernel = std::function<void(std::span<const Tensor> inputs, const kernels::Epilogue& epilogue,
                                  Tensor& output)>;

/// Consecutive rows of one item, where rows are positions along axis 1.
struct Strip {
  int64_t input_rows;
  int64_t output_rows;
  /// How far above the first input row the first window starts.
  int64_t padding;
};

/// Computes a strip as if it were the whole, to the same values. Packed inputs are left out. For a
/// primitive that takes no epilogue, that is one store.
using StripKernel = std::function<void(std::span<const float* const> inputs, const Strip& strip,
                                       const kernels::Epilogue& epilogue)>;

/// What a primitive's gradient is written with. A gradient is more nodes, so the backward pass is
/// planned, fused and run like the forward one.
class Backward {
 public:
  virtual ~Backward() = default;
  virtual ValueId emit(PrimitivePtr primitive, std::vector<ValueId> operands) = 0;
  virtual ValueId constant(Tensor value) = 0;

  template <class Kind, class... Arguments>
  ValueId apply(std::vector<ValueId> operands, Arguments&&... arguments) {
    return emit(std::make_shared<Kind>(std::forward<Arguments>(arguments)...), std::move(operands));
  }
  ValueId scalar(float value) { return constant(Tensor::filled({}, value)); }

  Site site;
  std::vector<ValueId> inputs;
  ValueId output = -1;
  /// The gradient with respect to the output, in the output's shape.
  ValueId incoming = -1;
};

/// How a primitive runs as one stage of the epilogue of the node that computes one of its inputs.
struct Fusion {
  kernels::Stage stage;
  /// The input that becomes the stage's operand, or -1.
  int operand = -1;
};

/// One general operation on channels-last arrays. It answers five questions: its output's shape,
/// its values, its gradient, its cost and which positions it reads.
class Primitive {
 public:
  virtual ~Primitive() = default;
  virtual std::string_view name() const = 0;

  /// Throws Error if the inputs do not suit.
  virtual Shape output_shape(std::span<const Shape> inputs) const = 0;
  /// `constants` has an entry for each input, null where it is computed. The kernel may refer to
  /// this primitive.
  virtual Kernel prepare(const Site& site, std::span<const ConstantPtr> constants,
                         Usage usage) const = 0;
  /// The gradient with respect to one input, in its shape; nothing where it is zero everywhere.
  virtual std::optional<ValueId> gradient(Backward& backward, int input) const = 0;
  virtual int64_t multiply_adds(const Site& /*site*/) const { return 0; }
  /// The positions of one input that the output positions in `box` can depend on.
  virtual Box reads(const Site& site, int input, const Box& box) const = 0;

  // What the planner may do with it.

  virtual DType output_type() const { return DType::float32; }
  virtual DType input_type(int /*input*/) const { return DType::float32; }
  /// Its output is its first input under another shape, so nothing runs.
  virtual bool is_view() const { return false; }
  /// It reads this input in prepare() when the input is constant.
  virtual bool packs(int /*input*/) const { return false; }
  virtual bool takes_epilogue() const { return false; }
  /// The stage that computes it from the values of `input`, if there is one.
  virtual std::optional<Fusion> fusion(const Site& /*site*/, int /*input*/) const { return {}; }
  /// The rows that each of its own reads, if it can be computed in strips.
  virtual std::optional<WindowAxis> row_window(const Site& /*site*/, Usage /*usage*/) const {
    return {};
  }
  virtual StripKernel prepare_strips(const Site& /*site*/,
                                     std::span<const ConstantPtr> /*constants*/,
                                     Usage /*usage*/) const {
    return {};
  }
};

/// Declares that a primitive may be computed in strips.
#define CNNSCOPE_STRIPS                                                                \
  std::optional<WindowAxis> row_window(const Site& site, Usage usage) const override;  \
  StripKernel prepare_strips(const Site& site, std::span<const ConstantPtr> constants, \
                             Usage usage) const override

/// Declares the answers that every primitive must give.
#define CNNSCOPE_PRIMITIVE(label)                                                       \
  std::string_view name() const override { return label; }                              \
  Shape output_shape(std::span<const Shape> inputs) const override;                     \
  Kernel prepare(const Site& site, std::span<const ConstantPtr> constants, Usage usage) \
      const override;                                                                   \
  std::optional<ValueId> gradient(Backward& backward, int input) const override;        \
  Box reads(const Site& site, int input, const Box& box) const override

/// Runs one primitive now, outside any graph.
Tensor evaluate(const Primitive& primitive, std::span<const Tensor> inputs);

/// numpy.transpose, as a dense array. Copies unless the values are in that order already.
Tensor transposed(const Tensor& tensor, const Axes& order);

}  // namespace cnnscope
