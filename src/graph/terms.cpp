// Each of these operations reads, along each axis of its operand, a short list of places. A value's
// terms are all the combinations of those.
#include "graph/terms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/places.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/resample.h"

namespace cnnscope {
namespace {

template <class Kind>
const Kind* operation_as(const Node& node) {
  return dynamic_cast<const Kind*>(node.primitive.get());
}

Shape coordinates_of(int64_t offset, const Shape& shape) {
  Shape at = strides_of(shape);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = offset / at[axis] % shape[axis];
  return at;
}

/// The window that an average pooling's map was made from. Nothing for any other map.
std::optional<WindowAxis> averaged_window(const AxisMap& map) {
  const int64_t outputs = map.output_extent();
  if (!map.reach || outputs == 0) return {};
  const Interval first = map.reach(0);
  WindowAxis axis{.stride = map.reach(1).first - first.first, .pad_begin = -first.first};
  for (int64_t i = 0; i < outputs; ++i) {
    const std::span<const kernels::Tap> taps = map.table[i];
    const auto is_even = [&](const kernels::Tap& tap) { return tap.weight == taps[0].weight; };
    if (!std::ranges::all_of(taps, is_even) || map.reach(i).size() != first.size() ||
        map.reach(i).first != first.first + i * axis.stride) {
      return {};
    }
    if (taps.size() > 1) axis.dilation = std::max<int64_t>(taps[1].index - taps[0].index, 1);
  }
  if (axis.stride < 1 || axis.pad_begin < 0 || first.size() < 2) return {};
  axis.size = (first.size() - 1) / axis.dilation + 1;
  // The map does not keep padding that no window reaches. It is usually the same at both ends.
  const int64_t reached = map.reach(outputs - 1).last + 1 - map.input_extent;
  const bool is_symmetric = reached <= axis.pad_begin && axis.pad_begin < reached + axis.stride;
  axis.pad_end = is_symmetric ? axis.pad_begin : std::max<int64_t>(reached, 0);
  return axis;
}

std::optional<Window> pooling_window(const Node& node) {
  if (const auto* pool = operation_as<prim::MaxPool>(node)) return pool->window();
  const auto* resample = operation_as<prim::Resample>(node);
  if (!resample || node.shape.size() < 3) return {};
  Window window(node.shape.size() - 2);
  for (const AxisMap& map : resample->maps()) {
    const std::optional<WindowAxis> axis = averaged_window(map);
    if (!axis || map.axis < 1 || map.axis > std::ssize(window)) return {};
    window[map.axis - 1] = *axis;
  }
  return window;
}

bool resamples_only_channels(const Node& node) {
  const auto* resample = operation_as<prim::Resample>(node);
  return resample && resample->maps()[0].axis == rank_of(node.shape) - 1;
}

/// A depth multiplier is lowered to a convolution of repeated channels.
int64_t channel_repeats(const Graph& graph, const Layer& layer, const Node& convolution) {
  const Node& operand = graph[convolution.inputs[0]];
  if (convolution.inputs[0] < layer.first_node || !resamples_only_channels(operand)) return 1;
  return std::max<int64_t>(operand.shape.back() / graph[operand.inputs[0]].shape.back(), 1);
}

bool pools_globally(const Graph& graph, const Node& node) {
  const auto* reduce = operation_as<prim::Reduce>(node);
  return reduce && (reduce->op() == ReduceOp::mean || reduce->op() == ReduceOp::maximum) &&
         node.shape.size() > 2 && node.shape.back() == graph[node.inputs[0]].shape.back();
}

/// A place along one axis of the operand, or -1 for none.
struct AxisTerm {
  int64_t index;
  float weight = 1;
  /// Its part in the offset of a kernel's weight.
  int64_t in_kernel = 0;
};

/// What one value reads of its operand.
struct Footprint {
  /// It starts as the operand's value at the same place.
  Footprint(const Shape& operand, const Shape& at) : shape(operand) {
    for (const int64_t index : at) along.push_back({{index}});
    for (int axis = 1; axis + 1 < rank_of(shape); ++axis) spatial.push_back(axis);
  }

  void slide(const Window& window, const Shape& at, bool transposed, const Shape& kernel_strides) {
    for (size_t i = 0; i < window.size(); ++i) {
      const WindowAxis& axis = window[i];
      along[i + 1].clear();
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        int64_t index = axis.start(at[i + 1]) + tap * axis.dilation;
        if (transposed) {
          const int64_t spread = at[i + 1] + axis.pad_begin - tap * axis.dilation;
          index = spread % axis.stride == 0 ? spread / axis.stride : -1;
        }
        along[i + 1].push_back({index >= 0 && index < shape[i + 1] ? index : -1, 1,
                                kernel_strides.empty() ? 0 : tap * kernel_strides[i]});
      }
    }
  }

  Terms::Kind kind = Terms::Kind::copy;
  Shape shape;
  std::vector<std::vector<AxisTerm>> along;
  /// The last two of these are a plane's rows and columns.
  Axes spatial;
  /// Null where the weights are those of the terms.
  const float* kernel = nullptr;
};

void read_convolution(const Graph& graph, const Node& node, const Shape& at, Footprint& reads) {
  const prim::Convolution::Parameters& convolution = *convolution_of(node);
  const Tensor& kernel = graph[node.inputs[1]].constant->tensor();
  const Shape shape = permuted(kernel.shape(), convolution.kernel_order);
  const Shape strides = permuted(strides_of(kernel.shape()), convolution.kernel_order);
  reads.kind = convolution.transposed ? Terms::Kind::transposed : Terms::Kind::convolution;
  reads.kernel = kernel.data();
  reads.slide(convolution.window, at, convolution.transposed, strides);
  if (convolution.window.empty()) reads.spatial.clear();

  // The kernel is (spatial..., in / groups, out), and the adjoint reads `out`.
  const int64_t ins = shape.end()[-2];
  const int64_t outs = shape.back() / convolution.groups;
  const int64_t own = at.back();
  reads.along.back().clear();
  for (int64_t i = 0; i < (convolution.transposed ? outs : ins); ++i) {
    const int64_t source = convolution.transposed ? own / ins * outs + i : own / outs * ins + i;
    const int64_t in = convolution.transposed ? own % ins : i;
    const int64_t out = convolution.transposed ? source : own;
    reads.along.back().push_back({source, 1, in * strides.end()[-2] + out * strides.back()});
  }
}

void read_resampling(const Node& node, const Shape& at, Footprint& reads) {
  const std::vector<AxisMap>& maps = operation_as<prim::Resample>(node)->maps();
  reads.kind = pooling_window(node) ? Terms::Kind::average : Terms::Kind::resampling;
  // An input's channels may still come first.
  const bool maps_last = maps.back().axis == rank_of(at) - 1;
  if (maps_last) reads.spatial.clear();
  for (const AxisMap& map : maps) {
    if (maps_last) reads.spatial.push_back(map.axis);
    reads.along[map.axis].clear();
    for (const kernels::Tap& tap : map.table[at[map.axis]])
      reads.along[map.axis].push_back({tap.index, tap.weight});
  }
}

void read_global_pooling(const Node& node, Footprint& reads) {
  const bool is_mean = operation_as<prim::Reduce>(node)->op() == ReduceOp::mean;
  reads.kind = is_mean ? Terms::Kind::average : Terms::Kind::maximum;
  for (size_t axis = 0; axis < reads.shape.size(); ++axis) {
    const int64_t extent = reads.shape[axis];
    if (extent == node.shape[axis]) continue;
    reads.along[axis].clear();
    for (int64_t i = 0; i < extent; ++i)
      reads.along[axis].push_back({i, is_mean ? 1.F / static_cast<float>(extent) : 1});
  }
}

/// The offset of the value that unpooling puts at `offset`, or -1. It unpools their numbers.
int64_t unpooled_from(const Node& node, std::span<const Tensor> operands, int64_t offset) {
  Tensor numbers(operands[0].shape());
  std::iota(numbers.data(), numbers.data() + numbers.size(), 1.F);
  const Tensor moved = evaluate(*node.primitive, std::array{numbers, operands[1]});
  return static_cast<int64_t>(moved.data()[offset]) - 1;
}

Terms gathered(Footprint reads, const Tensor& operand) {
  Shape strides = strides_of(reads.shape);
  const int channel_axis = rank_of(reads.shape) - 1;
  const bool has_channels = std::ranges::count(reads.spatial, channel_axis) == 0;
  while (reads.spatial.size() < 2) {
    reads.spatial.insert(reads.spatial.begin(), rank_of(strides));
    reads.along.push_back({{0}});
    strides.push_back(0);
  }
  const int down = reads.spatial.end()[-2];
  const int across = reads.spatial.back();
  Terms terms{reads.kind};
  for (const AxisTerm& term : reads.along[down]) terms.rows.push_back(term.index);
  for (const AxisTerm& term : reads.along[across]) terms.columns.push_back(term.index);

  Shape counts;
  for (const auto& each : reads.along) counts.push_back(std::ssize(each));
  counts[down] = counts[across] = 1;
  const bool is_maximum = reads.kind == Terms::Kind::maximum;
  const auto join = [&](double& result, double term) {
    result = is_maximum ? std::max(result, term) : result + term;
  };
  const double nothing = is_maximum ? -INFINITY : 0;
  terms.result = nothing;
  for (int64_t number = 0; number < element_count(counts); ++number) {
    Shape at = coordinates_of(number, counts);
    const auto index_along = [&](int axis) { return reads.along[axis][at[axis]].index; };
    Terms::Plane plane{has_channels ? index_along(channel_axis) : -1,
                       reads.spatial.size() > 2 ? index_along(reads.spatial.end()[-3]) : -1,
                       nothing};
    for (at[down] = 0; at[down] < std::ssize(terms.rows); ++at[down]) {
      for (at[across] = 0; at[across] < std::ssize(terms.columns); ++at[across]) {
        AxisTerm whole{0};
        bool is_inside = true;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          const AxisTerm& term = reads.along[axis][at[axis]];
          whole = {whole.index + term.index * strides[axis], whole.weight * term.weight,
                   whole.in_kernel + term.in_kernel};
          is_inside &= term.index >= 0;
        }
        const float value = terms.values.emplace_back(is_inside ? operand.data()[whole.index] : 0);
        const float weight =
            terms.weights.emplace_back(reads.kernel ? reads.kernel[whole.in_kernel] : whole.weight);
        if (is_inside) join(plane.result, static_cast<double>(value) * weight);
      }
    }
    join(terms.result, terms.planes.emplace_back(plane).result);
  }
  return terms;
}

/// The constant that `node` adds to the value at `offset` of `source`, if that is what it does.
std::optional<float> added_constant(const Graph& graph, const Node& node, ValueId source,
                                    int64_t offset) {
  if (binary_op(node) != BinaryOp::add) return {};
  const Node& other = graph[node.inputs[node.inputs[0] == source ? 1 : 0]];
  if (!other.constant) return {};
  return other.constant->tensor()
      .data()[offset_of(offset, node.shape, broadcast_strides(other.shape, node.shape))];
}

}  // namespace

std::vector<LayerWindow> layer_windows(const Graph& graph, const Layer& layer) {
  std::vector<LayerWindow> windows;
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    const Node& node = graph[id];
    if (const auto* convolution = convolution_of(node);
        convolution && !convolution->window.empty()) {
      windows.push_back({convolution->window,
                         convolution->groups / channel_repeats(graph, layer, node),
                         convolution->transposed});
    } else if (const std::optional<Window> window = pooling_window(node)) {
      windows.push_back({*window});
    }
  }
  return windows;
}

std::optional<LayerOperation> LayerOperation::of(const Graph& graph, const Layer& layer) {
  LayerOperation operation(graph);
  const Shape& result = graph[layer.view.value].shape;
  bool only_moves = true;
  bool has_split_axes = false;
  for (ValueId id = layer.view.value; id >= layer.first_node && graph[id].primitive;) {
    const Node& node = graph[id];
    operation.path_.push_back(id);
    const Node& operand = graph[node.inputs[0]];
    if (operand.type != DType::float32 || element_count(operand.shape) == 0) return {};
    // A pixel shuffle splits its channels or its positions, and joins them in another way.
    has_split_axes |= node.shape.size() > result.size() + 1;
    only_moves &= only_rearranges(node);
    const bool shuffles = only_moves && has_split_axes && result.size() > 3 &&
                          operand.shape.size() == result.size() &&
                          operand.shape.back() != result.back();
    const bool unpools =
        is_any_of<prim::Unpool>(node) && element_count(operand.shape) < kMostPlaces;
    if (has_weight_kernel(graph, id) || is_max_pool(node) || pools_globally(graph, node) ||
        (is_resampling(node) && !resamples_only_channels(node)) || shuffles || unpools) {
      operation.operands_ = unpools ? node.inputs : std::vector{node.inputs[0]};
      if (convolution_of(node)) operation.repeats_ = channel_repeats(graph, layer, node);
      return operation;
    }
    if (!only_rearranges(node) && !unary_function(node) && !binary_op(node)) return {};
    const auto whole = std::ranges::find_if(node.inputs, [&](ValueId input) {
      return !graph[input].constant && element_count(graph[input].shape) == element_count(result);
    });
    if (whole == node.inputs.end()) return {};
    id = *whole;
  }
  return {};
}

Terms LayerOperation::terms(std::span<const Tensor> operands, int64_t offset) const {
  const Graph& graph = *graph_;
  for (const ValueId id : path_) {
    if (const auto* transpose = operation_as<prim::Transpose>(graph[id])) {
      const Shape strides = strides_of(graph[graph[id].inputs[0]].shape);
      offset = offset_of(offset, graph[id].shape, permuted(strides, transpose->order()));
    }
  }
  const Node& node = graph[path_.back()];
  if (is_any_of<prim::Unpool>(node)) offset = unpooled_from(node, operands, offset);
  if (offset < 0) return {};

  const Shape& shape = operands[0].shape();
  const bool copies = only_rearranges(node) || is_any_of<prim::Unpool>(node);
  const Shape at = coordinates_of(offset, copies ? shape : node.shape);
  Footprint reads(shape, at);
  if (convolution_of(node)) {
    read_convolution(graph, node, at, reads);
  } else if (const auto* pool = operation_as<prim::MaxPool>(node)) {
    reads.kind = Terms::Kind::maximum;
    reads.slide(pool->window(), at, false, {});
  } else if (is_resampling(node)) {
    read_resampling(node, at, reads);
  } else if (!copies) {
    read_global_pooling(node, reads);
  }
  Terms terms = gathered(std::move(reads), operands[0]);
  for (Terms::Plane& plane : terms.planes) plane.channel /= repeats_;

  auto next = path_.rbegin() + 1;
  while (next != path_.rend() && is_reshape(graph[*next])) ++next;
  if (convolution_of(node) && next != path_.rend())
    terms.bias = added_constant(graph, graph[*next], next[-1], offset);
  terms.result += terms.bias.value_or(0);
  return terms;
}

}  // namespace cnnscope
