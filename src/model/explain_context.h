#pragma once

#include "cnnscope/explain.h"
#include "model/job.h"

namespace cnnscope {

/// A job, with the one input that gradients go back to. The job must outlive it.
struct ExplainContext {
  /// Without a name, the main input.
  ExplainContext(const Job& job, const std::string& input_name);

  std::shared_ptr<const BackwardPass> backward(const BackwardRequest& request) const {
    return feed.network().backward(feed.graph, request);
  }
  /// Runs the forward half of a pass on the job's inputs.
  BackwardPass::Trace trace(const std::shared_ptr<const BackwardPass>& pass) const {
    return job.traces->get(pass, [&] { return pass->forward(job.inputs); });
  }

  Layout layout(const View& view) const { return feed.layout(view, input); }
  /// What the input is fed.
  const Tensor& values() const { return job.inputs[input.number]; }
  /// The model's inputs, with another value for this one.
  std::vector<Tensor> inputs_with(Tensor value) const;
  Backdrop backdrop() const;
  /// Throws unless the layer has values that the input changes.
  void check_reaches(const Layer& layer) const;

  const JobState& job;
  const Feed& feed;
  const Graph& graph;
  /// For an array, its own range stands for pixels from 0 to 255.
  InputFeed input;
};

/// Shaped as the layer: 1 at each item's unit and 0 elsewhere. A unit with no position stands for
/// its whole channel.
Tensor unit_seed(const Layout& layout, std::span<const Unit> units);

}  // namespace cnnscope
