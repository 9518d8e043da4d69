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

/// Adds an operand's weights to those that a node has read. One that is alone gets the role.
void note_weights(std::vector<Weight>& read, std::span<const Weight> operand, WeightRole role);

/// A node that cannot be computed.
struct SkippedNode {
  std::string type;
  /// What is wrong with the node itself, or else the name of the layer that is the trouble.
  std::string trouble;
  std::string blocked_by;
  std::vector<Weight> weights = {};
  /// A layer that the user names might do its work.
  bool replaceable = false;
};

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
  /// The same for one of a node's outputs. The first takes the weights, and becomes what blocks the
  /// others unless an earlier layer does.
  std::string skip(const std::string& name, SkippedNode& node);
  bool contains(const std::string& name) const { return positions_.contains(name); }
  /// Lists a layer among the graph's outputs, unless it was skipped.
  void mark_output(const std::string& name);
  int channel_axis(const Expr& value) const;
  /// What a user's stand-in makes of a node's inputs that are not constants. Stand-ins are Keras
  /// layers, so they get those channels last.
  Expr stood_in(std::string_view name, const StandIn& stand_in, std::vector<Expr> data) const;

 private:
  std::string claim(std::string name, int position);

  Graph& graph_;
  bool channels_last_;
  /// In graph.layers, or -1 for a skipped layer.
  std::unordered_map<std::string, int> positions_;
};

}  // namespace cnnscope
