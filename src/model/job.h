#pragma once

#include <map>

#include "model/feed.h"

namespace cnnscope {

/// The last forward run on one set of inputs, which the next backward pass may need again.
using TraceCache = Recent<std::shared_ptr<const BackwardPass>, BackwardPass::Trace>;

/// What a Job holds: a Feed with values.
struct JobState {
  static const JobState& of(const Job& job) { return *job.state_; }
  Job into_job() && { return Job(std::make_shared<const JobState>(std::move(*this))); }

  /// The values of these nodes.
  std::vector<Tensor> compute(const std::vector<ValueId>& wanted) const;

  Feed feed;
  std::vector<Tensor> inputs = {};
  /// By input, the first picture of its batch, at its own size.
  std::map<int, Picture> pictures = {};
  /// By input, the height and width of each of its pictures.
  std::map<int, std::vector<Shape>> picture_sizes = {};
  /// Where the main input has masks: its values without them, and their colour in its first
  /// picture.
  Tensor unmasked = {};
  std::vector<float> mask_colour = {};
  std::shared_ptr<TraceCache> traces = std::make_shared<TraceCache>(1);
};

inline const Feed& feed_of(const Job& job) { return JobState::of(job).feed; }

/// For each of the model's inputs, what was given for it. More than one make a batch, and none is
/// for one that follows from the picture.
std::vector<std::vector<const Input*>> match_inputs(const Model& model,
                                                    std::span<const Input> given);

}  // namespace cnnscope
