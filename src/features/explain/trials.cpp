#include "features/explain/trials.h"

namespace cnnscope {

Trials::Trials(const ExplainRequest& request, ValueId changed, Explanation& result, bool in_parts)
    : request_(request),
      changed_(changed),
      rerun_(request.context.feed.graph, {changed}, request.scores->wanted,
             {Usage::repeated, in_parts}),
      baseline_(rerun_.baseline(request.context.job.inputs)),
      score_(request.scores->choose_target_in_run(baseline_, result).score) {}

std::vector<std::vector<double>> Trials::measure(
    int64_t count, bool as_probability, const std::function<Rerun::Change(int64_t)>& change) const {
  std::vector<std::vector<double>> found(count);
  rerun_.run_each(
      baseline_, count, change,
      [&](int64_t i, std::span<const Tensor> values) { found[i] = score_(values, as_probability); },
      [&](int64_t done) { request_.report(done, count); });
  return found;
}

std::vector<double> Trials::logits() const {
  std::vector<Tensor> values;
  for (const ValueId id : request_.scores->wanted) values.push_back(baseline_.at(id));
  return score_(values, false);
}

Tensor for_each_channel(const InputFeed& input, const Tensor& factors) {
  const Layout& layout = input.layout;
  Shape shape = layout.extents;
  if (layout.batch_axis == 0) shape.insert(shape.begin(), factors.size() / layout.positions);
  if (layout.channel_axis >= 0) shape.insert(shape.begin() + layout.channel_axis, 1);
  return factors.reshaped(shape);
}

}  // namespace cnnscope
