#include "graph/cone.h"

#include <algorithm>
#include <map>

#include "core/shape.h"
#include "graph/kinds.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/resample.h"
#include "ops/strided.h"

namespace cnnscope {
namespace {

Box all_of_shape(const Shape& shape) {
  Box box;
  for (const int64_t extent : shape) box.push_back({0, extent - 1});
  return box;
}

Shape size_of(const Box& box) {
  Shape size;
  for (const Interval& along : box) size.push_back(along.size());
  return size;
}

/// A region of its first input, with the second lying over it where the two meet.
class Patched final : public Primitive {
 public:
  Patched(Box region, Box patch) : region_(std::move(region)), patch_(std::move(patch)) {}
  std::string_view name() const override { return "patched"; }
  Shape output_shape(std::span<const Shape>) const override { return size_of(region_); }
  std::optional<ValueId> gradient(Backward&, int) const override { return {}; }
  Box reads(const Site& site, int input, const Box&) const override {
    return whole_box(site.inputs[input]);
  }

  Kernel prepare(const Site& site, std::span<const ConstantPtr>, Usage) const override {
    return [this, whole = all_of_shape(site.inputs[0])](auto inputs, auto, Tensor& out) {
      Box shared = region_;
      for (size_t axis = 0; axis < shared.size(); ++axis) {
        shared[axis] = {std::max(shared[axis].first, patch_[axis].first),
                        std::min(shared[axis].last, patch_[axis].last)};
      }
      copy(inputs[1], patch_, shared, out);
      // The rest is a slab on each side of that, along each axis.
      Box rest = region_;
      for (size_t axis = 0; axis < shared.size(); ++axis) {
        for (const Interval side : {Interval{rest[axis].first, shared[axis].first - 1},
                                    Interval{shared[axis].last + 1, rest[axis].last}}) {
          Box slab = rest;
          slab[axis] = side;
          copy(inputs[0], whole, slab, out);
        }
        rest[axis] = shared[axis];
      }
    };
  }

 private:
  void copy(const Tensor& from, const Box& held, const Box& part, Tensor& out) const {
    if (std::ranges::any_of(part, &Interval::empty)) return;
    const Shape from_strides = strides_of(from.shape());
    const Shape to_strides = strides_of(out.shape());
    const float* source = from.data();
    float* target = out.data();
    for (size_t axis = 0; axis < part.size(); ++axis) {
      source += (part[axis].first - held[axis].first) * from_strides[axis];
      target += (part[axis].first - region_[axis].first) * to_strides[axis];
    }
    prim::StridedCopy(size_of(part), from_strides, to_strides)(source, target);
  }

  Box region_;
  Box patch_;
};

/// How a node computes a part of its value.
struct PartRule {
  Box part;
  /// Null where the part is its operand's, in another place.
  PrimitivePtr primitive;
  /// What it reads of its first operand, where that is not the same part.
  Box region = {};
};

template <class Make>
PartRule under_window(const Node& node, const Shape& input, Window window, Box part,
                      const Make& make) {
  part.back() = {0, node.shape.back() - 1};
  Box region = part;
  region.back() = {0, input.back() - 1};
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& along = window[i];
    part[i + 1] = along.covering(part[i + 1]).clipped(node.shape[i + 1]);
    const Interval read = along.reads(part[i + 1]);
    region[i + 1] = read.clipped(input[i + 1]);
    along.pad_begin = region[i + 1].first - read.first;
    along.pad_end = read.last - region[i + 1].last;
    along.ceil = false;
  }
  return {part, make(std::move(window)), region};
}

PartRule under_maps(const std::vector<AxisMap>& maps, Box part) {
  Box region = part;
  std::vector<AxisMap> parts;
  for (const AxisMap& map : maps) {
    const Interval reached = map.transposed().reads(part[map.axis]);
    AxisMap cut = map.window(reached.first, reached.size());
    const Interval read = cut.reads({0, reached.size() - 1});
    AxisMap& moved = parts.emplace_back(AxisMap{map.axis, read.size()});
    for (int64_t i = 0; i < reached.size(); ++i) {
      for (const kernels::Tap& tap : cut.table[i])
        moved.table.add(tap.index - read.first, tap.weight);
      moved.table.finish_output();
    }
    part[map.axis] = reached;
    region[map.axis] = read;
  }
  return {part, std::make_shared<prim::Resample>(std::move(parts)), region};
}

/// For a node whose first operand alone has changed, in `part`. Nothing if it has to be run whole.
std::optional<PartRule> rule_for(const Graph& graph, ValueId id, Box part) {
  const Node& node = graph[id];
  const Shape& input = graph[node.inputs[0]].shape;
  const Primitive* primitive = node.primitive.get();
  if (const auto* own = convolution_of(node); own && !own->transposed) {
    return under_window(node, input, own->window, part, [&](Window window) {
      prim::Convolution::Parameters parameters = *own;
      parameters.window = std::move(window);
      return std::make_shared<prim::Convolution>(std::move(parameters));
    });
  }
  if (const auto* pool = dynamic_cast<const prim::MaxPool*>(primitive)) {
    return under_window(node, input, pool->window(), part, [](Window window) {
      return std::make_shared<prim::MaxPool>(std::move(window));
    });
  }
  if (is_softmax(node) || is_standardization(node))
    return under_window(node, input, {}, part, [&](const Window&) { return node.primitive; });
  if (const auto* resample = dynamic_cast<const prim::Resample*>(primitive))
    return under_maps(resample->maps(), part);
  if (const auto* transpose = dynamic_cast<const prim::Transpose*>(primitive))
    return PartRule{permuted(part, transpose->order()), node.primitive, part};
  const Shape ones(part.size(), 1);
  if (const prim::Pad* pad = padding_of(node); pad && pad->lattice().steps == ones) {
    const Box region = part;
    for (size_t axis = 0; axis < part.size(); ++axis) {
      part[axis].first += pad->lattice().starts[axis];
      part[axis].last += pad->lattice().starts[axis];
    }
    return PartRule{part, nullptr, region};
  }
  if (const auto* slice = dynamic_cast<const prim::Slice*>(primitive)) {
    Box reached = prim::Pad(slice->lattice(), input).reads({}, 0, part);
    for (size_t axis = 0; axis < part.size(); ++axis)
      reached[axis] = reached[axis].clipped(node.shape[axis]);
    const prim::Lattice from_start{Shape(part.size(), 0), slice->lattice().steps};
    return PartRule{reached, std::make_shared<prim::Slice>(from_start, size_of(reached)),
                    slice->reads({}, 0, reached)};
  }
  if (is_reshape(node)) {
    // The leading axes that stay as they are keep their part.
    Box region = all_of_shape(input);
    Box reached = all_of_shape(node.shape);
    for (size_t axis = 0;
         axis < std::min(input.size(), node.shape.size()) && input[axis] == node.shape[axis];
         ++axis) {
      region[axis] = reached[axis] = part[axis];
    }
    return PartRule{reached, std::make_shared<prim::Reshape>(size_of(reached)), region};
  }
  return {};
}

class ConeBuilder {
 public:
  ConeBuilder(const Graph& original, Cone& cone) : original_(original), cone_(cone) {}

  void change(const Cone::Change& change) {
    parts_[change.node] = {input_like(change.node, size_of(change.part)), change.part};
  }

  void update(ValueId id) {
    const Node& node = original_[id];
    const auto has_changed = [&](ValueId input) { return parts_.contains(input); };
    const auto changed = std::ranges::count_if(node.inputs, has_changed);
    if (changed == 0) return;
    const bool is_floats = std::ranges::all_of(
        node.inputs, [&](ValueId x) { return original_[x].type == DType::float32; });
    if (is_floats && (unary_function(node) || binary_op(node) || is_join(node)))
      return update_in_place(id);

    const bool is_part =
        changed == 1 && has_changed(node.inputs[0]) && is_floats &&
        parts_[node.inputs[0]].box != all_of_shape(original_[node.inputs[0]].shape);
    const auto rule = is_part ? rule_for(original_, id, parts_[node.inputs[0]].box) : std::nullopt;
    if (rule && std::ranges::any_of(rule->part, &Interval::empty)) return;
    std::vector<ValueId> operands;
    for (const ValueId input : node.inputs)
      operands.push_back(rule && operands.empty() ? region_of(input, rule->region) : whole(input));
    const PrimitivePtr primitive = rule ? rule->primitive : node.primitive;
    parts_[id] = {primitive ? cone_.graph.add(primitive, operands) : operands[0],
                  rule ? rule->part : all_of_shape(node.shape)};
  }

  ValueId whole(ValueId id) { return region_of(id, all_of_shape(original_[id].shape)); }

 private:
  struct Part {
    ValueId value;
    Box box;
  };

  /// Element-wise work and joins read of each operand the part that they give, but for the axes
  /// that they broadcast or join along.
  void update_in_place(ValueId id) {
    const Node& node = original_[id];
    Box part(node.shape.size());
    for (const ValueId input : node.inputs) {
      const Shape& shape = original_[input].shape;
      const size_t missing = part.size() - shape.size();
      for (size_t axis = 0; parts_.contains(input) && axis < part.size(); ++axis) {
        const bool is_same = axis >= missing && shape[axis - missing] == node.shape[axis];
        part[axis] = part[axis].joined(is_same ? parts_[input].box[axis - missing]
                                               : Interval{0, node.shape[axis] - 1});
      }
    }
    std::vector<ValueId> operands;
    for (const ValueId input : node.inputs) {
      Box region = all_of_shape(original_[input].shape);
      const size_t missing = part.size() - region.size();
      for (size_t axis = 0; axis < region.size(); ++axis) {
        if (region[axis].size() == node.shape[axis + missing]) region[axis] = part[axis + missing];
      }
      operands.push_back(region_of(input, region));
    }
    parts_[id] = {cone_.graph.add(node.primitive, operands), part};
  }

  ValueId input_like(ValueId id, const Shape& shape) {
    const ValueId input = cone_.graph.add_input(shape, original_[id].type);
    cone_.graph.inputs.push_back({"", {input, identity_order(rank_of(shape))}});
    return input;
  }

  ValueId earlier(ValueId id) {
    const auto [place, is_new] = earlier_.try_emplace(id);
    const Node& node = original_[id];
    if (is_new && !node.constant) cone_.earlier.push_back(id);
    if (is_new)
      place->second = node.constant ? cone_.graph.add_constant(node.constant, node.type)
                                    : input_like(id, node.shape);
    return place->second;
  }

  /// The present values of a node in `region`.
  ValueId region_of(ValueId id, const Box& region) {
    const auto found = parts_.find(id);
    bool meets = found != parts_.end();
    bool holds = meets;
    for (size_t axis = 0; meets && axis < region.size(); ++axis) {
      const Interval& own = found->second.box[axis];
      holds &= own.joined(region[axis]) == own;
      meets = region[axis].empty() ||
              (own.first <= region[axis].last && region[axis].first <= own.last);
    }
    if (meets && !holds) {
      return cone_.graph.add(std::make_shared<Patched>(region, found->second.box),
                             {earlier(id), found->second.value});
    }
    const Part source =
        meets ? found->second : Part{earlier(id), all_of_shape(original_[id].shape)};
    if (source.box == region) return source.value;
    prim::Lattice lattice{{}, Shape(region.size(), 1)};
    for (size_t axis = 0; axis < region.size(); ++axis)
      lattice.starts.push_back(region[axis].first - source.box[axis].first);
    return cone_.graph.add(std::make_shared<prim::Slice>(lattice, size_of(region)), {source.value});
  }

  const Graph& original_;
  Cone& cone_;
  std::map<ValueId, Part> parts_;
  std::map<ValueId, ValueId> earlier_;
};

}  // namespace

Cone::Cone(const Graph& original, std::span<const ValueId> stale, std::span<const Change> changes,
           std::span<const ValueId> wanted) {
  ConeBuilder builder(original, *this);
  for (Change change : changes) {
    for (size_t axis = 0; axis < change.part.size(); ++axis)
      change.part[axis] = change.part[axis].clipped(original[change.node].shape[axis]);
    builder.change(change);
  }
  for (const ValueId id : stale) builder.update(id);
  for (const ValueId id : wanted)
    graph.outputs.push_back({"", {builder.whole(id), identity_order(rank_of(original[id].shape))}});
}

bool reads_around_change(const Graph& graph, const Node& node) {
  const auto computed =
      std::ranges::count_if(node.inputs, [&](ValueId x) { return !graph[x].constant; });
  return computed > 1 || !(unary_function(node) || binary_op(node));
}

}  // namespace cnnscope
