#pragma once

#include <cstdint>
#include <span>

#include "kernels/functions.h"

namespace cnnscope::kernels {

/// One element-wise step that a kernel applies to its results while they are in registers.
/// Results are rows of channels. An operand is one value a channel, or a whole array like the
/// result.
struct Stage {
  enum class Kind {
    store,           // writes to `target`
    stream,          // the same, past the cache: for values that nothing reads soon
    add_channel,     // + operand[channel]
    scale_channel,   // * operand[channel]
    divide_channel,  // / operand[channel]
    leak_channel,    // * operand[channel] unless the value is positive
    add,             // + operand[offset]
    multiply,        // * operand[offset]
    hold,            // keeps a copy of the value for the next two kinds
    add_held,        // + that copy
    multiply_held,   // * that copy
    clamp,           // to [function.a, function.b]
    gate,            // keeps the value where function.a < operand[offset] < function.b
    swish,           // this and the next two are common enough to be worth their own code
    hard_swish,
    sigmoid,
    function,  // any other UnaryFunction
  };
  Kind kind = Kind::store;
  const float* operand = nullptr;
  float* target = nullptr;
  UnaryFunction function = {};

  bool per_channel() const { return kind >= Kind::add_channel && kind <= Kind::leak_channel; }
};

/// Stages in order. Each rounds as it would alone, so fusing never changes a value.
using Epilogue = std::span<const Stage>;

/// Streamed arrays must be aligned to this many values, and have a multiple of it as channels.
inline constexpr int64_t kStreamAlignment = 16;

/// Runs `epilogue` on `count` values that are the result's from `offset` on.
void apply_epilogue(const float* values, int64_t channels, int64_t offset, int64_t count,
                    Epilogue epilogue);

/// Runs `epilogue` on a whole result, on all threads.
void apply_epilogue(std::span<const float> result, int64_t channels, Epilogue epilogue);

}  // namespace cnnscope::kernels
