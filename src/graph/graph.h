#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/constant.h"
#include "ops/primitive.h"

namespace cnnscope {

/// A constant, a primitive applied to earlier nodes, or (with neither) an input.
struct Node {
  Shape shape;
  DType type = DType::float32;
  ConstantPtr constant = nullptr;
  PrimitivePtr primitive = nullptr;
  std::vector<ValueId> inputs = {};
  /// For a folded constant, the length of the chain of operations behind it.
  int folds = 0;
};

/// Whether one of these primitives computes the node.
template <class... Kinds>
bool is_any_of(const Node& node) {
  return (dynamic_cast<const Kinds*>(node.primitive.get()) || ...);
}

/// A node's value as the model's own framework orders its axes. Transposing only changes the view,
/// which is how channels-first models run channels last without moving data.
struct View {
  ValueId value = -1;
  /// The user's axis i is the node's axis order[i].
  Axes order;
  /// The user's axis that holds channels, or -1 where nothing has shown which it is.
  int channel_axis = -1;
};

/// What a weight is for, where an analysis needs to know.
enum class WeightRole { other, kernel, bias, moving_mean, moving_variance };

struct Weight {
  std::string name;
  WeightRole role = WeightRole::other;
  /// Layers that share a weight hold the same pointer, so that it is counted once.
  ConstantPtr values;
  bool trainable = true;
};

/// A name on a value, and the nodes that it stands for.
struct Layer {
  std::string name;
  /// The Keras class or the ONNX operator.
  std::string type;
  /// Its channel axis is always set, unless the value has no axes.
  View view;
  /// Nodes [first_node, end_node) were added for this layer. A nested model's own entry, and any
  /// but the first output of one operator, has none.
  ValueId first_node = 0;
  ValueId end_node = 0;
  std::vector<Weight> weights = {};
  /// The path of the module that it belongs to, such as "layer4.1.conv2", where the file has one.
  std::string module = {};
};

/// A layer that cannot be computed.
struct SkippedLayer {
  std::string name;
  std::string type;
  /// The cause and the next step, for a layer that is itself the trouble; otherwise empty.
  std::string cause;
  /// The name of the layer that is the trouble.
  std::string blocked_by;
  std::vector<Weight> weights = {};
};

struct NamedView {
  std::string name;
  View view;
};

/// What a detector hands to its own non-maximum suppression.
struct Candidates {
  /// (batch, candidates, 4): two corners, in whatever order and unit the model gives them.
  View corners;
  /// (batch, candidates, classes), without any column for the background.
  View scores;
  /// A box that overlaps a better one by more than this is dropped.
  std::optional<float> overlap = {};
  /// That holds for boxes of different classes too.
  bool across_classes = false;
};

/// A model at fixed input shapes. Every shape is known, and every part that depends on weights
/// alone has become a constant.
class Graph {
 public:
  ValueId add_input(Shape shape, DType type = DType::float32);
  /// For an input that is only ever reshaped, and so can come in any shape of as many values.
  void reshape_input(ValueId input, Shape shape) { nodes_[input].shape = std::move(shape); }
  /// Makes a constant one more value that a plan must be given.
  void open_constant(ValueId id) { nodes_[id].constant = nullptr; }
  ValueId add_constant(ConstantPtr constant, DType type = DType::float32);
  /// Infers the shape, or throws. On constants alone it gives a constant, computed when first read.
  /// Operands of the wrong type are cast.
  ValueId add(PrimitivePtr primitive, std::vector<ValueId> operands);

  ValueId size() const { return static_cast<ValueId>(nodes_.size()); }
  const Node& operator[](ValueId id) const { return nodes_[id]; }
  Site site(ValueId id) const;
  /// The shape in the user's axis order.
  Shape shape(const View& view) const;

  /// Takes over all that is listed below, for a graph whose nodes stand for the other's.
  void list_as(const Graph& other);
  /// Those of the layers, the outputs and the candidates.
  std::vector<View*> later_views();

  /// In the order of the ModelInfo's inputs. Their views are never transposed.
  std::vector<NamedView> inputs;
  /// Each under the name of its layer. Outputs that cannot be computed are left out.
  std::vector<NamedView> outputs;
  /// In the model's order, with distinct names.
  std::vector<Layer> layers;
  std::vector<SkippedLayer> skipped;
  std::optional<Candidates> candidates;
  /// Where the file lacks something that may change the result. Each starts "layer 'name' ".
  std::vector<std::string> warnings;
  /// The error of the first layer that was skipped because it cannot take its inputs, or empty.
  /// Another input size might mend that.
  std::string misfit;

 private:
  ValueId append(Node node);

  std::vector<Node> nodes_;
};

}  // namespace cnnscope
