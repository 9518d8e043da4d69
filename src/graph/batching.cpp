// Each value becomes its items one after another in memory, under whatever shape a reader needs.
// A node whose primitive keeps the items apart when they are stacked along its first axis stays one
// node, so the graph keeps its form and its speed. Any other is applied to each item in turn.
#include "graph/batching.h"

#include <map>

#include "core/error.h"
#include "core/shape.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace cnnscope {
namespace {

class Batcher {
 public:
  Batcher(const Graph& single, int64_t items)
      : single_(single), items_(items), copies_(single.size()), varies_(single.size()) {}

  Graph run(const std::vector<bool>& batched) && {
    graph_.list_as(single_);
    for (size_t i = 0; i < batched.size(); ++i) varies_[single_.inputs[i].view.value] = batched[i];
    std::multimap<ValueId, View*> views;
    for (NamedView& input : graph_.inputs) views.emplace(input.view.value, &input.view);
    for (View* view : graph_.later_views()) views.emplace(view->value, view);
    std::vector<ValueId> starts = {0};
    auto view = views.begin();
    for (ValueId id = 0; id < single_.size(); ++id) {
      copies_[id] = copy(id);
      for (; view != views.end() && view->first == id; ++view) redirect(*view->second);
      starts.push_back(graph_.size());
    }
    for (Layer& layer : graph_.layers) {
      layer.first_node = starts[layer.first_node];
      layer.end_node = starts[layer.end_node];
    }
    return std::move(graph_);
  }

 private:
  Shape stacked(Shape shape) const {
    if (shape.empty()) return {items_};
    shape[0] *= items_;
    return shape;
  }

  ValueId reshaped(ValueId id, const Shape& shape) {
    return graph_[id].shape == shape ? id
                                     : graph_.add(std::make_shared<prim::Reshape>(shape), {id});
  }

  ValueId copy(ValueId id) {
    const Node& node = single_[id];
    if (node.constant) return graph_.add_constant(node.constant, node.type);
    if (!node.primitive) return graph_.add_input(varies_[id] ? stacked(node.shape) : node.shape);
    std::vector<ValueId> operands;
    for (const ValueId input : node.inputs) {
      operands.push_back(copies_[input]);
      if (varies_[input]) varies_[id] = true;
    }
    if (!varies_[id]) return graph_.add(node.primitive, operands);
    if (node.primitive->is_view()) return reshaped(operands[0], stacked(node.shape));

    Site site = single_.site(id);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!varies_[node.inputs[i]]) continue;
      Shape& shape = site.inputs[i];
      // Broadcasting lines axes up from the end, and the items must meet in the first.
      if (is_any_of<prim::Binary>(node))
        shape.insert(shape.begin(), node.shape.size() - shape.size(), 1);
      shape = stacked(shape);
      operands[i] = reshaped(operands[i], shape);
    }
    site.output = stacked(node.shape);
    const PrimitivePtr widened = with_output(node, site.output);
    return keeps_items_apart(*widened, node, site) ? graph_.add(widened, operands)
                                                   : one_at_a_time(node, operands);
  }

  /// The node's primitive for another output shape, where it states one.
  static PrimitivePtr with_output(const Node& node, const Shape& shape) {
    if (const auto* slice = dynamic_cast<const prim::Slice*>(node.primitive.get())) {
      return std::make_shared<prim::Slice>(slice->lattice(), shape);
    }
    if (const auto* pad = dynamic_cast<const prim::Pad*>(node.primitive.get())) {
      return std::make_shared<prim::Pad>(pad->lattice(), shape, pad->value());
    }
    return is_any_of<prim::Broadcast>(node) ? std::make_shared<prim::Broadcast>(shape)
                                            : node.primitive;
  }

  bool keeps_items_apart(const Primitive& primitive, const Node& node, const Site& site) const {
    // Switches number positions across the whole array.
    if (node.type != DType::float32 || node.shape.empty()) return false;
    try {
      if (primitive.output_shape(site.inputs) != site.output) return false;
    } catch (const Error&) {
      return false;
    }
    const auto rows_of = [&](int64_t item, const Shape& shape) {
      const int64_t rows = shape[0] / items_;
      return Interval{item * rows, (item + 1) * rows - 1};
    };
    for (const int64_t item : {int64_t{0}, items_ - 1}) {
      Box box = whole_box(site.output);
      box[0] = rows_of(item, site.output);
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (!varies_[node.inputs[i]]) continue;
        if (primitive.reads(site, i, box)[0] != rows_of(item, site.inputs[i])) return false;
      }
    }
    return true;
  }

  ValueId one_at_a_time(const Node& node, const std::vector<ValueId>& operands) {
    std::vector<ValueId> results;
    for (int64_t item = 0; item < items_; ++item) {
      std::vector<ValueId> own = operands;
      for (size_t i = 0; i < own.size(); ++i) {
        if (!varies_[node.inputs[i]]) continue;
        Shape part = graph_[own[i]].shape;
        part[0] /= items_;
        prim::Lattice place{Shape(part.size(), 0), Shape(part.size(), 1)};
        place.starts[0] = item * part[0];
        own[i] = reshaped(graph_.add(std::make_shared<prim::Slice>(place, part), {own[i]}),
                          single_[node.inputs[i]].shape);
      }
      const ValueId result = graph_.add(node.primitive, own);
      results.push_back(node.shape.empty() ? reshaped(result, {1}) : result);
    }
    const ValueId joined = graph_.add(std::make_shared<prim::Concatenate>(0), results);
    if (node.type == DType::float32) return joined;
    return graph_.add(std::make_shared<prim::Cast>(node.type), {joined});
  }

  /// Later nodes read the value through the view's node, so that gradients pass through it.
  void redirect(View& view) {
    ValueId& value = copies_[view.value];
    if (varies_[view.value]) {
      Shape shape = single_[view.value].shape;
      const bool leads_with_one = !shape.empty() && shape[view.order[0]] == 1;
      const int dropped = leads_with_one ? view.order[0] : rank_of(shape);
      if (leads_with_one) {
        shape.erase(shape.begin() + dropped);
        view.order.erase(view.order.begin());
      } else {
        ++view.channel_axis;
      }
      for (int& axis : view.order) axis += axis < dropped ? 1 : 0;
      shape.insert(shape.begin(), items_);
      view.order.insert(view.order.begin(), 0);
      value = reshaped(value, shape);
    }
    view.value = value;
  }

  const Graph& single_;
  int64_t items_;
  Graph graph_;
  // By node of the single graph.
  std::vector<ValueId> copies_;
  std::vector<bool> varies_;
};

}  // namespace

Graph for_each_item(const Graph& single, const std::vector<bool>& batched, int64_t items) {
  return Batcher(single, items).run(batched);
}

}  // namespace cnnscope
