#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/expressions.h"
#include "graph/model_source.h"

namespace cnnscope {

/// A sound node that cannot be computed. Where an Error fails the model, this skips one layer.
/// Its message continues "layer 'name' (Operator) ...".
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The values of a constant that is a shape, an index or a setting. Refuses any other value.
Tensor known_values(const Expr& x);
/// Adds the model's inputs to its graph, once their number and ranks are checked.
std::vector<Expr> add_inputs(Graph& graph, std::span<const InputSpec> inputs,
                             std::span<const Shape> shapes);
/// Those that a constant keeps, of the weights that it is computed from.
std::vector<Weight> weights_of_constant(std::span<const Weight> weights);

/// The sorted names in each of a format's families of operators, which have a `title` and `rows()`.
template <class Families>
auto operator_names(const Families& families) {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (const auto& family : families) {
    std::vector<std::string> names;
    for (const auto& row : family.rows()) names.emplace_back(row.name);
    std::ranges::sort(names);
    groups.emplace_back(family.title, std::move(names));
  }
  return groups;
}

/// Lists the layers and skipped layers of a graph of operators, under distinct names.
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
  /// What a user's stand-in makes of a node's inputs that are not constants. Stand-ins are Keras
  /// layers, so they get those channels last.
  Expr stood_in(const StandIn& stand_in, std::vector<Expr> data) const;

 private:
  std::string claim(std::string name, int position);

  Graph& graph_;
  bool channels_last_;
  /// In graph.layers, or -1 for a skipped layer.
  std::unordered_map<std::string, int> positions_;
};

}  // namespace cnnscope
