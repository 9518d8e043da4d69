#include "graph/graph.h"

#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "ops/elementwise.h"

namespace cnnscope {
namespace {

/// Folded constants are computed by recursion, so the chain must fit the stack.
constexpr int kLongestFold = 1000;

ConstantPtr folded(const PrimitivePtr& primitive, std::vector<ConstantPtr> operands, Shape shape) {
  if (primitive->is_view()) return Constant::reshaped(operands[0], std::move(shape));
  return Constant::lazy(std::move(shape), [primitive, operands = std::move(operands)] {
    std::vector<Tensor> values;
    values.reserve(operands.size());
    for (const ConstantPtr& operand : operands) values.push_back(operand->tensor());
    return evaluate(*primitive, values);
  });
}

}  // namespace

ValueId Graph::append(Node node) {
  if (size() >= limits::kGraphNodes) {
    fail<ModelError>("the model is past the limit of {} operations", limits::kGraphNodes);
  }
  if (rank_of(node.shape) > limits::kRank) {
    fail<LimitError>("shape {} is past the limit of {} axes", to_string(node.shape), limits::kRank);
  }
  element_count(node.shape);
  nodes_.push_back(std::move(node));
  return size() - 1;
}

ValueId Graph::add_input(Shape shape, DType type) { return append({std::move(shape), type}); }

ValueId Graph::add_constant(ConstantPtr constant, DType type) {
  Shape shape = constant->shape();
  return append({std::move(shape), type, std::move(constant)});
}

ValueId Graph::add(PrimitivePtr primitive, std::vector<ValueId> operands) {
  std::vector<Shape> shapes;
  std::vector<ConstantPtr> constants;
  shapes.reserve(operands.size());
  int folds = 0;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const DType wanted = primitive->input_type(i);
    if (!primitive->is_view() && nodes_[operands[i]].type != wanted) {
      operands[i] = add(std::make_shared<prim::Cast>(wanted), {operands[i]});
    }
    const Node& operand = nodes_[operands[i]];
    shapes.push_back(operand.shape);
    if (operand.constant) constants.push_back(operand.constant);
    folds = std::max(folds, operand.folds + 1);
  }
  Node node{primitive->output_shape(shapes),
            primitive->is_view() ? nodes_[operands[0]].type : primitive->output_type()};
  if (constants.size() == operands.size()) {
    if (folds > kLongestFold) {
      fail<LimitError>("weights pass through more than the limit of {} operations", kLongestFold);
    }
    node.constant = folded(primitive, std::move(constants), node.shape);
    node.folds = folds;
  } else {
    node.primitive = std::move(primitive);
    node.inputs = std::move(operands);
  }
  return append(std::move(node));
}

void Graph::list_as(const Graph& other) {
  std::vector<Node> own = std::move(nodes_);
  *this = other;
  nodes_ = std::move(own);
}

std::vector<View*> Graph::later_views() {
  std::vector<View*> views;
  for (Layer& layer : layers) views.push_back(&layer.view);
  for (NamedView& output : outputs) views.push_back(&output.view);
  if (candidates) views.insert(views.end(), {&candidates->corners, &candidates->scores});
  return views;
}

Site Graph::site(ValueId id) const {
  Site site{{}, nodes_[id].shape};
  for (const ValueId input : nodes_[id].inputs) site.inputs.push_back(nodes_[input].shape);
  return site;
}

Shape Graph::shape(const View& view) const {
  return permuted(nodes_[view.value].shape, view.order);
}

}  // namespace cnnscope
