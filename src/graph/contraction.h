#pragma once

#include <string>

#include "graph/build.h"

// What each format's einsum comes down to.
namespace cnnscope::build {

/// An operand with a letter for each axis.
struct Labelled {
  Expr x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  Shape extents(const std::string& of) const;
  /// The axes in the order of `wanted`, which has just the same labels.
  Expr arranged(const std::string& wanted) const;
};

/// One batched matrix product, which sums over the labels that both have and that are not `needed`.
Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed);

}  // namespace cnnscope::build
