#pragma once

#include <vector>

#include "cnnscope/diff.h"

namespace cnnscope {

/// Two models' jobs on the same input values, each in its own layout.
struct JobPair {
  Job a;
  Job b;
  /// A's. It is B's too, unless the options give B its own.
  Preprocessing preprocessing;
  std::vector<Note> notes;
};

JobPair prepare_both(const Model& a, const Model& b, std::span<const Input> inputs,
                     const DiffOptions& options);

}  // namespace cnnscope
