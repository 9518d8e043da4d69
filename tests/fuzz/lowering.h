#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cnnscope/error.h"
#include "core/files.h"
#include "graph/model_source.h"

namespace cnnscope {

/// Parses a model, and lowers it with every open extent but the batch set to 16.
template <auto recognizes, auto open>
int fuzz_lowering(const uint8_t* data, size_t size) {
  const auto file =
      std::make_shared<const MappedFile>(std::as_bytes(std::span(data, size)), nullptr);
  if (!recognizes(*file)) return 0;
  try {
    const auto source = open("fuzzed", file);
    std::vector<Shape> shapes;
    for (const InputSpec& input : source->info().inputs) {
      Shape& shape = shapes.emplace_back(input.shape);
      if (!shape.empty() && shape[0] == -1) shape[0] = 1;
      std::ranges::replace(shape, -1, 16);
    }
    const Graph graph = source->lower(shapes, {});
    // Weights are decoded only when they are read.
    for (const Layer& layer : graph.layers) {
      for (const Weight& weight : layer.weights) {
        if (element_count(weight.values->shape()) < 100'000) weight.values->tensor();
      }
    }
  } catch (const Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}

}  // namespace cnnscope
