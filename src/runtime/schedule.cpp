#include "runtime/schedule.h"

#include <utility>

#include "core/error.h"

namespace cnnscope {
namespace {

/// By node: whether it must be computed.
std::vector<bool> nodes_to_compute(const Graph& graph, std::span<const ValueId> given,
                                   std::vector<bool> needed) {
  std::vector<bool> is_given(graph.size());
  for (const ValueId id : given) is_given[id] = true;
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    if (is_given[id] || graph[id].constant) needed[id] = false;
    if (!needed[id]) continue;
    if (!graph[id].primitive) fail("an input that is needed was not given");
    for (const ValueId input : graph[id].inputs) needed[input] = true;
  }
  return needed;
}

/// Activations are often spelt x * f(x). The first such x of a chain stays beside the tile.
void append(Step& step, Link link, bool operand_is_own) {
  using enum kernels::Stage::Kind;
  const bool combines = link.stage.kind == add || link.stage.kind == multiply;
  if (combines && operand_is_own && (step.held < 0 || step.held == link.operand)) {
    step.held = std::exchange(link.operand, -1);
    link.stage.kind = link.stage.kind == add ? add_held : multiply_held;
  }
  step.chain.push_back(link);
}

}  // namespace

Schedule::Schedule(const Graph& graph, std::span<const ValueId> given,
                   std::span<const ValueId> wanted)
    : is_read(graph.size()), is_wanted(graph.size()), step_of(graph.size(), -1) {
  for (const ValueId id : wanted) is_wanted[id] = true;
  is_shared = is_wanted;
  const auto ends_open_step = [&](ValueId id) {
    if (step_of[id] < 0) return false;
    const Step& step = steps[step_of[id]];
    if (!step.chain.empty()) return step.chain.back().node == id;
    return graph[id].primitive->takes_epilogue();
  };

  const std::vector<bool> computed = nodes_to_compute(graph, given, is_wanted);
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!computed[id]) continue;
    const Node& node = graph[id];
    if (node.primitive->is_view()) is_shared[id] = is_shared[node.inputs[0]] = true;
    const Site site = graph.site(id);
    // An element-wise node joins the step that has just made one of its inputs, provided that the
    // other exists by then. Failing that, it starts a chain that later nodes can join.
    int joined = -1;
    Step fresh{id};
    for (int i = 0; i < std::ssize(node.inputs) && joined < 0; ++i) {
      const std::optional<Fusion> fusion = node.primitive->fusion(site, i);
      if (!fusion) continue;
      const ValueId from = node.inputs[i];
      const Link link{id, fusion->stage, fusion->operand < 0 ? -1 : node.inputs[fusion->operand]};
      if (ends_open_step(from) && (link.operand < 0 || step_of[link.operand] <= step_of[from])) {
        joined = step_of[from];
        append(steps[joined], link, link.operand >= 0 && step_of[link.operand] == joined);
      } else if (fresh.computes_head) {
        fresh = {from, false, {link}};
      }
    }
    if (joined < 0) steps.push_back(std::move(fresh));
    step_of[id] = joined < 0 ? static_cast<int>(steps.size()) - 1 : joined;
  }

  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    std::vector<ValueId> reads = step->inputs(graph);
    for (const Link& link : step->chain) {
      if (link.operand >= 0) reads.push_back(link.operand);
    }
    for (const ValueId id : reads) {
      if (!is_read[id]) step->last_reads.push_back(id);
      is_read[id] = true;
    }
  }
}

}  // namespace cnnscope
