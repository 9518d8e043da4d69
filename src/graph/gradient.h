#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace cnnscope {

/// What a rectifier does to the signal g that comes back through it. Everything else passes its
/// true gradient under each rule.
enum class Rule {
  gradient,   // g f'(x)
  deconvnet,  // max(g, 0)
  guided,     // max(g, 0) f'(x) where x > 0, and 0 elsewhere
};

std::optional<Rule> rule_named(std::string_view name);

/// Adds the nodes that carry `seed`, which has the shape of `from`, back to the earlier node `to`.
/// Returns the result, in the shape of `to`, or nothing where it is zero whatever the input.
std::optional<ValueId> add_gradient(Graph& graph, ValueId from, ValueId seed, ValueId to,
                                    Rule rule);

/// By node: whether its value depends on that of `source`.
std::vector<bool> dependents_of(const Graph& graph, ValueId source);
/// By node: whether the value of `result` depends on it.
std::vector<bool> ancestors_of(const Graph& graph, ValueId result);

}  // namespace cnnscope
