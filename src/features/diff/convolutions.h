#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/convolution.h"

// Convolutions and dense layers are the landmarks by which two graphs are lined up: conversion
// keeps each of them, and their kernels stay alike however wrong the values before them are.
namespace cnnscope::diffing {

/// Whether the node is a convolution with a constant kernel.
bool is_landmark(const Graph& graph, ValueId id);

struct Twins {
  ValueId a;
  ValueId b;
  /// From 0 to 1, which kernels reach if they differ only by a factor for each output channel.
  double likeness;
};

/// In the order of A's nodes.
std::vector<Twins> match_convolutions(const Graph& a, const Graph& b);

/// By node, its stage: the greatest of `numbers` among itself and its ancestors. Nodes without a
/// number of their own have -1 there.
std::vector<int> stages_of(const Graph& graph, std::vector<int> numbers);

/// A convolution's constant kernel as (taps, inputs, outputs), read where it lies.
class KernelWeights {
 public:
  KernelWeights(const Graph& graph, ValueId convolution);

  float at(int64_t tap, int64_t input, int64_t output) const;

  const prim::Convolution::Parameters* parameters;
  /// The spatial extents.
  Shape window;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;

 private:
  const std::byte* bytes_;
  Shape window_strides_;
  int64_t input_stride_;
  int64_t output_stride_;
};

}  // namespace cnnscope::diffing
