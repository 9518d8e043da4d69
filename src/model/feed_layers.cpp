// A Feed's layers by the names that users give.
#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "graph/kinds.h"
#include "graph/layer_sources.h"
#include "graph/quantization.h"
#include "model/feed.h"

namespace cnnscope {
namespace {

/// The last layer of each module, which is the module's result.
std::map<std::string, int> module_results(const Graph& graph) {
  std::map<std::string, int> results;
  for (int i = 0; i < std::ssize(graph.layers); ++i) {
    const std::string& path = graph.layers[i].module;
    for (size_t end = 0; !path.empty() && end != std::string::npos;) {
      end = path.find('.', end + 1);
      results[path.substr(0, end)] = i;
    }
  }
  return results;
}

}  // namespace

std::vector<Skipped> Feed::skipped(std::span<const std::string> patterns) const {
  std::set<std::string> names;
  for (const SkippedLayer& layer : graph->skipped) {
    if (any_matches(patterns, layer.name)) names.insert({layer.name, layer.blocked_by});
  }
  std::vector<Skipped> skipped;
  for (const SkippedLayer& layer : graph->skipped) {
    if (!names.contains(layer.name)) continue;
    const bool is_cause = !layer.cause.empty();
    skipped.push_back({layer.name, layer.type,
                       is_cause ? layer.cause : fmt::format("it depends on '{}'", layer.blocked_by),
                       is_cause});
  }
  return skipped;
}

std::vector<int> Feed::select(std::span<const std::string> patterns) const {
  std::vector<bool> chosen(layers().size(), patterns.empty());
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return any_matches({&pattern, 1}, name); };
    bool found = std::ranges::any_of(graph->skipped, matches, &SkippedLayer::name);
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (matches(layers()[i].name)) found = chosen[i] = true;
    }
    if (found) continue;
    std::vector<std::string> names;
    for (const auto& [path, layer] : module_results(*graph)) {
      if (matches(names.emplace_back(path))) found = chosen[layer] = true;
    }
    if (found) continue;
    for (const LayerInfo& layer : layers()) names.push_back(layer.name);
    fail<UsageError>("{}: no layer matches '{}'{}", name(), pattern, suggestion(pattern, names));
  }
  std::vector<int> selected;
  for (int i = 0; i < std::ssize(chosen); ++i) {
    if (chosen[i]) selected.push_back(i);
  }
  return selected;
}

const Layer& Feed::layer(const std::string& pattern) const {
  const auto named = std::ranges::find(graph->layers, pattern, &Layer::name);
  if (named != graph->layers.end()) return *named;
  const std::vector<int> matches = select({&pattern, 1});
  if (matches.size() == 1) return graph->layers[matches[0]];
  if (matches.empty()) fail("{}: {}", name(), skipped({&pattern, 1}).front().reason);
  fail<UsageError>("{}: '{}' matches {} layers, such as '{}'. Name one", name(), pattern,
                   matches.size(), graph->layers[matches[0]].name);
}

std::vector<bool> Feed::minor_layers() const {
  std::vector<bool> minor(layers().size());
  if (!network().info().lists_operators) return minor;
  const std::vector<std::vector<int>> sources = layer_sources(*graph);
  std::vector<bool> quantizes(minor.size());
  for (size_t i = 0; i < minor.size(); ++i) {
    const Layer& layer = graph->layers[i];
    bool rearranges = true;
    for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
      const Node& node = (*graph)[id];
      rearranges &= node.constant || only_rearranges(node) || is_cast(node);
    }
    // An operator's second result has no nodes of its own either, but is new.
    const bool is_new = i > 0 && layer.view.value > graph->layers[i - 1].view.value;
    if (layer.first_node == layer.end_node && is_new) rearranges = false;
    quantizes[i] = strcasestr(layer.type.c_str(), "quantize") != nullptr;
    const auto is_quantized = [&](int source) { return source >= 0 && quantizes[source]; };
    const bool is_scale = element_count(layers()[i].shape) == 1 && !sources[i].empty() &&
                          std::ranges::all_of(sources[i], is_quantized);
    // A quantiser that has taken a ReLU's place is the only layer that shows its result.
    const auto rectifies = [&](int source) {
      if (!is_quantized(source)) return false;
      const auto quantizer = quantizer_at(*graph, graph->layers[source].view.value);
      return quantizer && quantizer->rectifies;
    };
    minor[i] =
        rearranges || is_scale || (quantizes[i] && std::ranges::none_of(sources[i], rectifies));
  }
  for (const int output : outputs()) minor[output] = false;
  return minor;
}

}  // namespace cnnscope
