#pragma once

#include <vector>

#include "cnnscope/preprocessing.h"
#include "model/layout.h"
#include "runtime/network.h"

namespace cnnscope {

/// The last forward run on one set of inputs, which the next question about them may need again.
using TraceCache = Recent<std::shared_ptr<const BackwardPass>, BackwardPass::Trace>;

/// A model and what it is fed, with the one input that is gone back to.
struct Specimen {
  /// `preprocessing` is null for an array, whose own range then stands for 0 to 255.
  Specimen(const Network& network, GraphPtr graph, std::vector<Tensor> inputs, int input,
           const Preprocessing* preprocessing, TraceCache& traces);

  /// Runs the forward half of a pass on the inputs.
  BackwardPass::Trace trace(const std::shared_ptr<const BackwardPass>& pass) const {
    return traces.get(pass, [&] { return pass->forward(inputs); });
  }

  ValueId input_node() const { return graph->inputs[input].view.value; }
  /// The model's inputs, with another value for the chosen one.
  std::vector<Tensor> inputs_with(Tensor value) const;

  /// A value shaped as the input, as (batch, spatial..., channels) with red first.
  Tensor red_first(const Tensor& stored) const;
  /// The same, as pixels from 0 to 255, and back.
  Tensor to_pixels(const Tensor& stored) const;
  Tensor from_pixels(const Tensor& pixels) const;
  /// Turns a gradient by the input into one by pixels.
  Tensor by_pixels(const Tensor& gradient) const;

  TraceCache& traces;
  const Network& network;
  GraphPtr graph;
  std::vector<Tensor> inputs;
  int input;
  MapLayout layout;
  /// The input is (pixel - mean) / std.
  Preprocessing scaling;
};

/// The lowest and the highest finite value; zeros where there are none.
std::pair<float, float> finite_range(std::span<const float> values);

}  // namespace cnnscope
