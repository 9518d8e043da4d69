#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/value.h"

namespace cnnscope::onnx {

/// Lists a graph's layers and skipped layers, under distinct names.
class LayerList {
 public:
  /// `channels_last` is the graph's convention, for values whose channel axis nothing has shown.
  LayerList(Graph& graph, bool channels_last) : graph_(graph), channels_last_(channels_last) {}

  /// Nodes from `first_node` on are the layer's own.
  void add(std::string name, std::string_view type, const Expr& value, ValueId first_node,
           std::vector<Weight> weights = {});
  /// Returns the name that it went under.
  std::string skip(SkippedLayer layer);
  bool contains(const std::string& name) const { return positions_.contains(name); }
  /// Lists a layer among the graph's outputs, unless it was skipped.
  void mark_output(const std::string& name);
  int channel_axis(const Expr& value) const;

 private:
  std::string claim(std::string name, int position);

  Graph& graph_;
  bool channels_last_;
  /// In graph.layers, or -1 for a skipped layer.
  std::unordered_map<std::string, int> positions_;
};

}  // namespace cnnscope::onnx
