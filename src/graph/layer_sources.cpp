#include "graph/layer_sources.h"

#include <algorithm>
#include <set>

#include "graph/kinds.h"

namespace cnnscope {
namespace {

/// Whether a layer convolves what `padded` pads, with at least that much padding.
bool absorbs_padding(const Graph& graph, const Layer& layer, const Node& padded) {
  const Shape& inner = graph[padded.inputs[0]].shape;
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    const auto* convolution = convolution_of(graph[id]);
    if (!convolution || graph[id].inputs[0] != padded.inputs[0]) continue;
    size_t axis = 0;
    return std::ranges::all_of(convolution->window, [&](const WindowAxis& window) {
      ++axis;
      return inner[axis] + window.pad_begin + window.pad_end >= padded.shape[axis];
    });
  }
  return false;
}

}  // namespace

const Layer* layer_naming(const Graph& graph, ValueId value) {
  const auto found =
      std::ranges::find(graph.layers, value, [](const Layer& x) { return x.view.value; });
  return found == graph.layers.end() ? nullptr : &*found;
}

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

std::vector<std::vector<int>> written_sources(const Graph& graph) {
  std::vector<std::vector<int>> sources = layer_sources(graph);
  for (int pad = 0; pad < std::ssize(sources); ++pad) {
    const Node& node = graph[graph.layers[pad].view.value];
    if (!padding_of(node)) continue;
    for (int reader = pad + 1; reader < std::ssize(sources); ++reader) {
      if (std::ranges::count(sources[reader], pad) > 0) break;
      if (sources[reader] != sources[pad] || !absorbs_padding(graph, graph.layers[reader], node))
        continue;
      sources[reader] = {pad};
      break;
    }
  }
  return sources;
}

}  // namespace cnnscope
