#include "features/summary/profile.h"

#include <algorithm>
#include <chrono>

#include "core/random.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/peak.h"

namespace cnnscope {
namespace {

constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 101;
constexpr std::chrono::milliseconds kTimeToSpend{400};

struct TimedStep {
  Step step;
  std::vector<double> samples = {};

  double median() {
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }
};

std::vector<TimedStep> time_steps(const Plan& plan, std::span<const Tensor> inputs) {
  using Clock = std::chrono::steady_clock;
  const Plan::Sink drop = [](size_t, const Tensor&) {};
  std::vector<TimedStep> steps;
  plan.stream(inputs, drop, [&](const Step& step) { steps.push_back({step}); });
  const auto deadline = Clock::now() + kTimeToSpend;
  for (int run = 0; run < kFewestRuns || (run < kMostRuns && Clock::now() < deadline); ++run) {
    auto timed = steps.begin();
    auto start = Clock::now();
    plan.stream(inputs, drop, [&](const Step&) {
      const auto end = Clock::now();
      (timed++)->samples.push_back(std::chrono::duration<double>(end - start).count());
      start = end;
    });
  }
  return steps;
}

/// The least that one layer's steps have to do.
struct Work {
  double flops = 0;
  double bytes = 0;

  /// A step reads its operands once, and writes its result and the layers on the way to it.
  void add(const Graph& graph, const Step& step, const std::vector<bool>& is_layer) {
    const Node& head = graph[step.head];
    if (step.computes_head && head.primitive->is_view()) return;
    std::vector<ValueId> moved = step.inputs(graph);
    if (step.computes_head) {
      flops += 2.0 * head.primitive->multiply_adds(graph.site(step.head));
      if (step.chain.empty() || is_layer[step.head]) moved.push_back(step.head);
    }
    for (const Link& link : step.chain) {
      if (link.operand >= 0) moved.push_back(link.operand);
      if (&link == &step.chain.back() || is_layer[link.node]) moved.push_back(link.node);
    }
    for (const ValueId id : moved) bytes += element_count(graph[id].shape) * double{sizeof(float)};
  }
};

/// By node, the layer that it was added for. A node between layers belongs to the next.
std::vector<size_t> layers_of_nodes(const Graph& graph) {
  std::vector<size_t> owners;
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    owners.resize(std::max<size_t>(owners.size(), graph.layers[i].end_node), i);
  }
  owners.resize(graph.size(), graph.layers.size() - 1);
  return owners;
}

}  // namespace

void add_profile(Summary& summary, const GraphPtr& graph, std::vector<Tensor> inputs) {
  if (inputs.empty()) {
    for (const ValueId id : input_values(*graph))
      inputs.push_back(uniform_tensor((*graph)[id].shape, 0, 1, id));
  }
  std::vector<ValueId> wanted;
  std::vector<bool> is_layer(graph->size());
  for (const Layer& layer : graph->layers) {
    wanted.push_back(layer.view.value);
    is_layer[layer.view.value] = true;
  }
  const Plan plan(graph, input_values(*graph), wanted, {.keeps_results = false});
  std::vector<TimedStep> steps = time_steps(plan, inputs);
  Profile profile{0, thread_count(), kernels::peak_flops(), kernels::peak_copy_bytes_per_second()};

  const std::vector<size_t> owners = layers_of_nodes(*graph);
  std::vector<LayerTime> times(wanted.size());
  std::vector<Work> work(wanted.size());
  for (TimedStep& timed : steps) {
    const Step& step = timed.step;
    const size_t owner = owners[step.computes_head ? step.head : step.chain[0].node];
    times[owner].seconds += timed.median();
    work[owner].add(*graph, step, is_layer);
    for (const Link& link : step.chain) {
      times[owners[link.node]].fused_into = graph->layers[owner].name;
    }
  }
  for (size_t i = 0; i < times.size(); ++i) {
    LayerTime& time = times[i];
    profile.seconds += time.seconds;
    if (work[i].bytes > 0 && time.seconds > 0) {
      const double computing = work[i].flops / profile.flops;
      const double moving = work[i].bytes / profile.bytes_per_second;
      time.fused_into.clear();
      time.bound = computing > moving ? "arithmetic" : "memory";
      time.share_of_limit = std::max(computing, moving) / time.seconds;
    }
    summary.layers[i].time = std::move(time);
  }
  summary.profile = profile;
}

}  // namespace cnnscope
