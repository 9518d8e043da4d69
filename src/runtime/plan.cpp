#include "runtime/plan.h"

#include <algorithm>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

/// About what the last-level cache keeps from one step to a later one.
constexpr int64_t kCacheBytes = int64_t{12} << 20;

}  // namespace

/// The values that are alive in one run.
class Plan::Run {
 public:
  Run(const Plan& plan, std::span<const Tensor> inputs)
      : plan_(plan), graph_(*plan.graph_), schedule_(plan.schedule_), values_(graph_.size()) {
    if (inputs.size() != plan.given_.size()) {
      fail("{} inputs were given for {}", inputs.size(), plan.given_.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Node& node = graph_[plan.given_[i]];
      if (inputs[i].shape() != node.shape || inputs[i].type() != node.type) {
        fail("an input of shape {} is not the shape {} and type that were planned for",
             to_string(inputs[i].shape()), to_string(node.shape));
      }
      values_[plan.given_[i]] = inputs[i];
    }
  }

  const Tensor& value(ValueId id) const {
    return !values_[id] && graph_[id].constant ? graph_[id].constant->tensor() : values_[id];
  }
  void drop(ValueId id) {
    if (plan_.options_.usage == Usage::repeated && values_[id] && schedule_.step_of[id] >= 0 &&
        values_[id].size() * 4 <= kCacheBytes && !schedule_.is_shared[id]) {
      spares_.push_back(std::move(values_[id]));
    }
    values_[id] = {};
  }

  void execute(const Step& step, const Kernel& kernel) {
    const Node& head = graph_[step.head];
    if (step.computes_head && head.primitive->is_view()) {
      values_[step.head] = value(head.inputs[0]).reshaped(head.shape);
      return;
    }
    operands_.clear();
    set_stages(step, stages_);
    if (element_count(head.shape) == 0) return;
    if (!step.computes_head) {
      return kernels::apply_epilogue(value(step.head).values(), channels_of(step), stages_);
    }
    inputs_.resize(head.inputs.size());
    for (int i = 0; i < std::ssize(head.inputs); ++i) {
      const bool packed = head.primitive->packs(i) && graph_[head.inputs[i]].constant;
      if (!packed) inputs_[i] = value(head.inputs[i]);
    }
    kernel(inputs_, stages_, values_[step.head]);
    inputs_.clear();
  }

  void execute(const StripSeries& series, std::span<const StripKernel> kernels) {
    operands_.clear();
    std::vector<StripStep> parts;
    for (size_t i = series.first; i < series.end; ++i) {
      const Step& step = schedule_.steps[i];
      const StripKernel& kernel = kernels[i - series.first];
      StripStep& part = parts.emplace_back(StripStep{&step, kernel ? &kernel : nullptr});
      const std::vector<ValueId> inputs = step.inputs(graph_);
      for (int k = 0; k < std::ssize(inputs); ++k) {
        if (step.computes_head && graph_[step.head].primitive->packs(k)) continue;
        const bool is_handed = schedule_.step_of[inputs[k]] >= static_cast<int>(series.first);
        part.inputs.push_back(is_handed ? nullptr : value(inputs[k]).data());
      }
      const bool read_once =
          i + 1 < series.end &&
          std::ranges::count(schedule_.steps[i + 1].last_reads, step.result()) > 0;
      set_stages(step, part.stages, read_once ? step.result() : -1);
    }
    run_in_strips(graph_, parts, plan_.options_.usage);
  }

 private:
  int64_t channels_of(const Step& step) const {
    const Shape& shape = graph_[step.head].shape;
    return shape.empty() ? 1 : shape.back();
  }

  /// `unread` is a value whose reader gets it in another way.
  void set_stages(const Step& step, std::vector<kernels::Stage>& stages, ValueId unread = -1) {
    using Kind = kernels::Stage::Kind;
    const int64_t channels = channels_of(step);
    const auto keep = [&](ValueId id) {
      if (id == step.held) stages.push_back({.kind = Kind::hold});
      const bool is_read = schedule_.is_read[id] && id != unread;
      if (!is_read && !schedule_.is_wanted[id]) return;
      values_[id] = buffer_for(graph_[id]);
      const bool streams = !is_read && plan_.options_.keeps_results &&
                           plan_.peak_bytes_ >= kCacheBytes &&
                           channels % kernels::kStreamAlignment == 0;
      stages.push_back(
          {.kind = streams ? Kind::stream : Kind::store, .target = values_[id].data()});
    };
    stages.clear();
    if (step.computes_head) keep(step.head);
    for (const Link& link : step.chain) {
      stages.push_back(link.stage);
      if (link.operand >= 0) stages.back().operand = operand_of(link, channels);
      keep(link.node);
    }
  }

  /// A buffer is used again only for a value of the same size. Each thread then writes the part
  /// that it had before, and not lines that another core's cache must first give up.
  Tensor buffer_for(const Node& node) {
    const int64_t size = element_count(node.shape);
    const auto spare = std::find_if(spares_.rbegin(), spares_.rend(), [&](const Tensor& candidate) {
      return candidate.size() == size && candidate.type() == node.type;
    });
    if (spare == spares_.rend()) return Tensor(node.shape, node.type);
    Tensor buffer = spare->reshaped(node.shape);
    spares_.erase(std::prev(spare.base()));
    return buffer;
  }

  const float* operand_of(const Link& link, int64_t channels) {
    const Tensor& operand = value(link.operand);
    if (!link.stage.per_channel() || operand.size() == channels) return operand.data();
    return operands_.emplace_back(Tensor::filled({channels}, operand.data()[0])).data();
  }

  const Plan& plan_;
  const Graph& graph_;
  const Schedule& schedule_;
  std::vector<Tensor> values_;
  std::vector<Tensor> spares_;
  // The current step's.
  std::vector<kernels::Stage> stages_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> operands_;
};

Plan::Plan(std::shared_ptr<const Graph> graph, std::vector<ValueId> given,
           std::vector<ValueId> wanted, PlanOptions options)
    : graph_(std::move(graph)),
      given_(std::move(given)),
      wanted_(std::move(wanted)),
      options_(options),
      schedule_(*graph_, given_, wanted_),
      peak_bytes_(find_peak_bytes()),
      results_(schedule_.steps.size() + 1),
      series_(find_strip_series(*graph_, schedule_, options.usage, options.keeps_results)) {
  if (peak_bytes_ > memory_limit()) {
    fail(
        "these layers need {} MB at once, and {} MB are allowed here. Use a smaller input or "
        "fewer layers",
        peak_bytes_ >> 20, memory_limit() >> 20);
  }
  for (size_t i = 0; i < wanted_.size(); ++i) {
    results_[schedule_.step_of[wanted_[i]] + 1].push_back(i);
  }
  if (options_.usage == Usage::once) return;
  for (const Step& step : schedule_.steps) kernels_.push_back(prepare(step));
  for (const StripSeries& series : series_) strip_kernels_.push_back(prepare(series));
}

Kernel Plan::prepare(const Step& step) const {
  InterruptScope::poll();
  const Node& node = (*graph_)[step.head];
  if (!step.computes_head || element_count(node.shape) == 0) return {};
  return node.primitive->prepare(graph_->site(step.head), constants_of(step), options_.usage);
}

std::vector<StripKernel> Plan::prepare(const StripSeries& series) const {
  std::vector<StripKernel> kernels(series.end - series.first);
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Step& step = schedule_.steps[series.first + i];
    if (!step.computes_head) continue;
    kernels[i] = (*graph_)[step.head].primitive->prepare_strips(graph_->site(step.head),
                                                                constants_of(step), options_.usage);
  }
  return kernels;
}

std::vector<ConstantPtr> Plan::constants_of(const Step& step) const {
  std::vector<ConstantPtr> constants;
  for (const ValueId input : (*graph_)[step.head].inputs)
    constants.push_back((*graph_)[input].constant);
  return constants;
}

int64_t Plan::find_peak_bytes() const {
  const auto bytes = [&](ValueId id) -> int64_t {
    const bool stored = schedule_.is_read[id] || schedule_.is_wanted[id];
    return stored && schedule_.step_of[id] >= 0 ? element_count((*graph_)[id].shape) * 4 : 0;
  };
  int64_t alive = 0;
  int64_t peak = 0;
  for (const Step& step : schedule_.steps) {
    std::vector<ValueId> made;
    if (step.computes_head) made.push_back(step.head);
    for (const Link& link : step.chain) made.push_back(link.node);
    for (const ValueId id : made) alive += bytes(id);
    peak = std::max(peak, alive);
    std::erase_if(made, [&](ValueId id) { return schedule_.is_read[id]; });
    made.insert(made.end(), step.last_reads.begin(), step.last_reads.end());
    for (const ValueId id : made) {
      if (!options_.keeps_results || !schedule_.is_wanted[id]) alive -= bytes(id);
    }
  }
  return peak;
}

void Plan::stream(std::span<const Tensor> inputs, const Sink& sink,
                  const Observer& observer) const {
  Run run(*this, inputs);
  for (const size_t result : results_[0]) sink(result, run.value(wanted_[result]));
  const bool once = options_.usage == Usage::once;
  for (size_t i = 0, done = 0, next_series = 0; i < schedule_.steps.size(); ++i) {
    const Step& step = schedule_.steps[i];
    if (next_series < series_.size() && series_[next_series].first == i) {
      const StripSeries& series = series_[next_series];
      if (!observer && series.pays()) {
        once ? run.execute(series, prepare(series))
             : run.execute(series, strip_kernels_[next_series]);
        done = series.end;
      }
      ++next_series;
    }
    if (i >= done) once ? run.execute(step, prepare(step)) : run.execute(step, kernels_[i]);
    InterruptScope::poll();
    if (observer) observer(step);
    // Inputs go first, so that the sink can have their memory.
    for (const ValueId id : step.last_reads) {
      if (schedule_.step_of[id] != static_cast<int>(i)) run.drop(id);
    }
    for (const size_t result : results_[i + 1]) sink(result, run.value(wanted_[result]));
    for (const ValueId id : step.last_reads) run.drop(id);
    for (const size_t result : results_[i + 1]) {
      if (!schedule_.is_read[wanted_[result]]) run.drop(wanted_[result]);
    }
  }
}

std::vector<Tensor> Plan::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> results(wanted_.size());
  stream(inputs, [&](size_t i, const Tensor& value) { results[i] = value; });
  return results;
}

}  // namespace cnnscope
