#include "graph/positions.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/shape.h"
#include "graph/kinds.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/resample.h"

namespace cnnscope {
namespace {

/// Larger reshapes wait until something needs their axes.
constexpr int64_t kEagerPlaces = 1 << 16;

/// Gives `axis` this many positions, of which position i lies at the old one source(i).
template <class Source>
Places resampled(Places places, int axis, int64_t count, const Source& source) {
  if (!places.varies_along(axis)) {
    places.shape[axis] = count;
    return places;
  }
  if (count > kMostPlaces) return {places.shape};
  std::vector<double> sources(count);
  bool moves = count != places.shape[axis];
  for (int64_t i = 0; i < count; ++i) {
    sources[i] = source(i);
    moves |= sources[i] != static_cast<double>(i);
  }
  return moves ? places.sampled(axis, sources) : places;
}

Places under_window(Places places, const Window& window, const Shape& shape, bool transposed) {
  for (int axis = 1; axis <= std::ssize(window); ++axis) {
    const WindowAxis& along = window[axis - 1];
    const Affine middle{1.0 * along.stride, (along.span() - 1) / 2.0 - along.pad_begin};
    places = resampled(places, axis, shape[axis], transposed ? middle.inverse() : middle);
  }
  return places;
}

Places under_map(const Places& places, const AxisMap& map) {
  const int64_t count = map.output_extent();
  if (!map.reach || !places.varies_along(map.axis)) {
    return resampled(places, map.axis, count, [&](int64_t i) {
      const auto taps = map.table[i];
      return taps.empty() ? NAN : (taps.front().index + taps.back().index) / 2.0;
    });
  }
  // Resizing reads in stairs. Two whole periods of them give the line that they climb.
  const auto middle_of_period = [&](int64_t first) {
    double sum = 0;
    for (int64_t i = first; i < first + count; ++i) {
      const Interval read = map.reach(i);
      sum += (read.first + read.last) / 2.0;
    }
    return sum / count;
  };
  const double middle = middle_of_period(0);
  const double slope = (middle_of_period(count) - middle) / count;
  return resampled(places, map.axis, count, Affine{slope, middle - slope * (count - 1) / 2});
}

/// For a primitive with no rule of its own: whether it leaves every axis of places as it is.
bool keeps_places(const Graph& graph, const Node& node, const Places& places) {
  if (places.shape.size() != node.shape.size()) return false;
  Site site{{}, node.shape};
  for (const ValueId input : node.inputs) site.inputs.push_back(graph[input].shape);
  for (int axis = 0; axis < rank_of(node.shape); ++axis) {
    if (!places.varies_along(axis)) continue;
    Box box = whole_box(node.shape);
    box[axis] = {1, 1};
    if (places.shape[axis] != node.shape[axis] ||
        node.primitive->reads(site, 0, box)[axis] != box[axis]) {
      return false;
    }
  }
  return true;
}

/// The places of a node, from those of its first operand.
Places moved(const Graph& graph, const Node& node, Places places) {
  const Primitive* primitive = node.primitive.get();
  const int rank = rank_of(node.shape);
  if (const auto* convolution = convolution_of(node)) {
    return under_window(places.averaged(rank - 1), convolution->window, node.shape,
                        convolution->transposed);
  }
  if (const auto* pool = dynamic_cast<const prim::MaxPool*>(primitive))
    return under_window(places, pool->window(), node.shape, false);
  if (const auto* unpool = dynamic_cast<const prim::Unpool*>(primitive))
    return under_window(places, unpool->window(), node.shape, true);
  if (const auto* transpose = dynamic_cast<const prim::Transpose*>(primitive))
    return places.transposed(transpose->order());
  if (const auto* resample = dynamic_cast<const prim::Resample*>(primitive)) {
    for (const AxisMap& map : resample->maps()) places = under_map(places, map);
    return places;
  }
  const auto* slice = dynamic_cast<const prim::Slice*>(primitive);
  if (const prim::Pad* pad = padding_of(node); pad || slice) {
    const prim::Lattice& lattice = pad ? pad->lattice() : slice->lattice();
    for (int axis = 0; axis < rank; ++axis) {
      const Affine in_large{1.0 * lattice.steps[axis], 1.0 * lattice.starts[axis]};
      places = resampled(places, axis, node.shape[axis], pad ? in_large.inverse() : in_large);
    }
    return places;
  }
  if (is_any_of<prim::Reduce>(node)) {
    for (int axis = 0; axis < rank; ++axis) {
      if (node.shape[axis] == 1) places = places.averaged(axis);
    }
    return places;
  }
  return is_any_of<prim::Broadcast>(node) || keeps_places(graph, node, places) ? places : Places();
}

/// If a join puts the slices of one value together in another order, where each position is from.
/// A slice of one position has no place of its own to bring.
std::vector<double> roll_of(const Graph& graph, const Node& node) {
  const auto* join = dynamic_cast<const prim::Concatenate*>(node.primitive.get());
  std::vector<double> sources;
  for (size_t i = 0; join && i < node.inputs.size(); ++i) {
    const Node& part = graph[node.inputs[i]];
    const auto* slice = dynamic_cast<const prim::Slice*>(part.primitive.get());
    if (!slice || part.inputs != graph[node.inputs[0]].inputs ||
        graph[part.inputs[0]].shape != node.shape ||
        !std::ranges::all_of(slice->lattice().steps, [](int64_t step) { return step == 1; })) {
      return {};
    }
    for (int64_t at = 0; at < part.shape[join->axis()]; ++at)
      sources.push_back(static_cast<double>(slice->lattice().starts[join->axis()] + at));
  }
  return sources;
}

/// Of the operands of element-wise work, the one that tells most places apart leads.
auto detail_of(const std::vector<Places>& all) {
  int64_t values = 0;
  for (const Tensor& coordinate : all[0].coordinates) values += coordinate.size();
  return std::tuple(all.size(), all[0].dimensions(), values);
}

std::vector<Places> product_places(const std::vector<Places>& left,
                                   const std::vector<Places>& right, int last) {
  std::vector<Places> kept;
  for (const Places& rows : left) {
    if (kept.empty() && !rows.varies_along(last)) kept.push_back(rows);
  }
  for (const Places& columns : right) {
    if (columns.varies_along(last - 1) || !(kept.empty() || columns.varies_along(last))) continue;
    kept.push_back(columns);
    break;
  }
  return kept;
}

}  // namespace

Shape Positions::input_size() const { return permuted((*graph_)[input_].shape, axes_); }

std::vector<Places> Positions::of(ValueId id) const {
  std::call_once(followed_, [&] { follow(); });
  return settled(id);
}

std::vector<Places> Positions::settled(ValueId id) const {
  std::vector<Places> all;
  for (size_t i = 0; places_[id] && i < places_[id]->size(); ++i) {
    if (auto places = (*places_[id])[i].reshaped((*graph_)[id].shape, kMostPlaces))
      all.push_back(std::move(*places));
  }
  return all;
}

void Positions::follow() const {
  const Graph& graph = *graph_;
  places_.assign(graph.size(), nullptr);
  Places own{graph[input_].shape};
  Axes axes = axes_;
  axes.insert(axes.begin(), batch_axis_);
  for (const int axis : axes) {
    Tensor& centres = own.coordinates.emplace_back();
    if (axis < 0 || own.shape[axis] <= 1 || own.shape[axis] > kMostPlaces) continue;
    Shape shape(own.shape.size(), 1);
    shape[axis] = own.shape[axis];
    centres = Tensor(shape);
    for (int64_t i = 0; i < centres.size(); ++i) centres.data()[i] = static_cast<float>(i) + 0.5F;
  }
  if (own.dimensions() == 0 || element_count(own.shape) == 0) return;
  places_[input_] = std::make_shared<const std::vector<Places>>(1, own);
  for (ValueId id = input_ + 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool has_any = std::ranges::any_of(node.inputs, [&](ValueId x) { return !!places_[x]; });
    if (has_any && element_count(node.shape) > 0) places_[id] = follow(node);
  }
}

Positions::Pending Positions::follow(const Node& node) const {
  const Graph& graph = *graph_;
  const int rank = rank_of(node.shape);
  const ValueId first = node.inputs[0];
  if (is_any_of<prim::Unary, prim::Cast, prim::Softmax, prim::Standardize>(node))
    return places_[first];

  const auto* join = dynamic_cast<const prim::Concatenate*>(node.primitive.get());
  std::vector<Places> all;
  if (is_reshape(node)) {
    for (const Places& places : *places_[first])
      all.push_back(places.reshaped(node.shape, kEagerPlaces).value_or(places));
    return std::make_shared<const std::vector<Places>>(std::move(all));
  }
  if (binary_op(node)) {
    ValueId lead = node.inputs[places_[first] ? 0 : 1];
    if (const Pending& other = places_[node.inputs[1]];
        other && detail_of(*other) > detail_of(*places_[lead])) {
      lead = node.inputs[1];
    }
    if (graph[lead].shape == node.shape) return places_[lead];
    for (Places& places : all = settled(lead)) {
      places.shape.insert(places.shape.begin(), rank - places.shape.size(), 1);
      for (Tensor& values : places.coordinates) {
        Shape shape = values.shape();
        shape.insert(shape.begin(), rank - shape.size(), 1);
        if (values) values = values.reshaped(shape);
      }
    }
  } else if (is_any_of<prim::MatMul>(node)) {
    all = product_places(settled(first), settled(node.inputs[1]), rank - 1);
  } else if (const std::vector<double> roll = roll_of(graph, node); !roll.empty()) {
    for (const Places& places : settled(graph[first].inputs[0]))
      all.push_back(
          resampled(places, join->axis(), std::ssize(roll), [&](int64_t i) { return roll[i]; }));
  } else if (join) {
    std::vector<std::vector<Places>> parts;
    for (const ValueId input : node.inputs) {
      if (places_[input]) parts.resize(std::max(parts.size(), places_[input]->size()));
    }
    for (const ValueId input : node.inputs) {
      std::vector<Places> own = settled(input);
      own.resize(parts.size(), {graph[input].shape});
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(std::move(own[i]));
    }
    for (const std::vector<Places>& each : parts) all.push_back(Places::joined(each, join->axis()));
  } else {
    for (const Places& places : settled(first)) all.push_back(moved(graph, node, places));
  }
  std::erase_if(all, [](const Places& places) { return places.dimensions() == 0; });
  for (Places& places : all) places.shape = node.shape;
  return all.empty() ? nullptr : std::make_shared<const std::vector<Places>>(std::move(all));
}

}  // namespace cnnscope
