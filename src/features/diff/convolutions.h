#pragma once

#include <vector>

#include "features/diff/candidates.h"
#include "graph/graph.h"

// Convolutions and dense layers are the landmarks by which two graphs are lined up: conversion
// keeps each of them, and their kernels stay alike however wrong the values before them are.
namespace cnnscope::diffing {

/// The nodes that are convolutions with constant kernels.
std::vector<ValueId> convolutions_in(const Graph& graph);

/// Folding, quantisation and fine-tuning leave kernels more alike than this, and chance does not.
inline constexpr double kAlikeKernels = 0.9;

struct ConvolutionMatch {
  ValueId a;
  ValueId b;
  /// From 0 to 1, which kernels reach if they differ only by a factor for each output channel.
  double likeness;
};

/// In the order of A's nodes. Those in a `chosen` pair of layers are matched with each other.
std::vector<ConvolutionMatch> match_convolutions(const Graph& a, const Graph& b,
                                                 const std::vector<Candidate>& chosen);

/// A convolution's constant kernel as (taps, inputs, outputs), read where it lies.
class KernelWeights {
 public:
  KernelWeights(const Graph& graph, ValueId convolution);

  float at(int64_t tap, int64_t input, int64_t output) const;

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
