#include "analysis/layer_sources.h"

#include <set>

namespace cnnscope {

std::vector<std::vector<int>> layer_sources(const Graph& graph) {
  std::vector<std::vector<int>> sources;
  // By node: the latest layer so far that names it, and the latest whose walk came by.
  std::vector<int> named_by(graph.size(), -1);
  std::vector<int> visited_by(graph.size(), -1);
  for (int layer = 0; layer < std::ssize(graph.layers); ++layer) {
    const ValueId value = graph.layers[layer].view.value;
    std::set<int> found;
    for (std::vector<ValueId> open = {value}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      const Node& node = graph[id];
      if (visited_by[id] == layer || node.constant) continue;
      visited_by[id] = layer;
      if (named_by[id] >= 0 || !node.primitive) {
        found.insert(named_by[id]);
      } else {
        open.insert(open.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    sources.emplace_back(found.begin(), found.end());
    named_by[value] = layer;
  }
  return sources;
}

}  // namespace cnnscope
