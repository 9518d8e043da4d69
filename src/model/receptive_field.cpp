#include "model/receptive_field.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

bool holds_nothing(const Box& box) { return std::ranges::any_of(box, &Interval::empty); }

}  // namespace

FieldTracer::FieldTracer(const Feed& feed, int input)
    : feed_(feed),
      number_(input),
      graph_(feed.graph.get()),
      input_(feed.inputs[input].node),

      depends_(graph_->size()),
      sites_(graph_->size()) {
  const Graph& graph = *graph_;
  depends_[input_] = true;
  for (ValueId id = input_ + 1; id < graph.size(); ++id) {
    depends_[id] = element_count(graph[id].shape) > 0 &&
                   std::ranges::any_of(graph[id].inputs, [&](ValueId x) { return depends_[x]; });
    if (depends_[id]) sites_[id] = graph.site(id);
  }
}

void FieldTracer::visit_next(Pending& pending, const Visitor& visit) const {
  auto next = pending.extract(pending.begin());
  if (!visit(next.key(), next.mapped()) || holds_nothing(next.mapped())) return;
  const Node& node = (*graph_)[next.key()];
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!depends_[node.inputs[i]]) continue;
    Box read = node.primitive->reads(sites_[next.key()], i, next.mapped());
    if (holds_nothing(read)) continue;
    Box& known = pending[node.inputs[i]];
    for (size_t axis = 0; axis < known.size(); ++axis) read[axis] = read[axis].joined(known[axis]);
    known = std::move(read);
  }
}

void FieldTracer::trace(ValueId value, Box box, const Visitor& visit) const {
  Pending pending;
  if (depends_[value]) pending.emplace(value, std::move(box));
  while (!pending.empty()) visit_next(pending, visit);
}

Box FieldTracer::box_of_input(Pending pending) const {
  // Looking up a walk costs several steps, so it is done once in this many nodes.
  constexpr ValueId kNodesBetweenLookups = 64;
  Box result((*graph_)[input_].shape.size());
  const Visitor clip = [&](ValueId id, Box& box) {
    const Shape& bounds = (*graph_)[id].shape;
    for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = box[axis].clipped(bounds[axis]);
    if (id == input_ && !holds_nothing(box)) result = box;
    return true;
  };
  std::vector<std::vector<int64_t>> passed;
  while (!pending.empty()) {
    const ValueId stop = pending.begin()->first / kNodesBetweenLookups * kNodesBetweenLookups;
    while (!pending.empty() && pending.begin()->first >= stop) visit_next(pending, clip);
    if (pending.empty()) break;
    std::vector<int64_t>& state = passed.emplace_back();
    for (const auto& [id, box] : pending) {
      state.push_back(id);
      for (const Interval& along : box) state.insert(state.end(), {along.first, along.last});
    }
    const std::lock_guard lock(known_mutex_);
    if (const auto found = known_.find(state); found != known_.end()) {
      result = found->second;
      break;
    }
  }
  const std::lock_guard lock(known_mutex_);
  for (std::vector<int64_t>& state : passed) known_.emplace(std::move(state), result);
  return result;
}

Region FieldTracer::behind(const View& layer, const Shape& at, int64_t channel) const {
  const Layout layout = feed_.layout(layer, feed_.inputs[number_]);
  const Shape& extents = layout.extents;
  const auto inside = [](int64_t position, int64_t extent) {
    return position >= 0 && position < extent;
  };
  if (!std::ranges::equal(at, extents, inside)) {
    fail<UsageError>("there is no position {} in maps of size {}", to_string(at),
                     to_string(extents));
  }

  if (channel != -1 && !inside(channel, layout.channels)) {
    fail<UsageError>("there is no channel {} in a layer of shape {}", channel,
                     to_string(graph_->shape(layer)));
  }
  return behind(layer.value, layout.stored_box(layout.position_number(at), channel));
}

Region FieldTracer::behind(ValueId value, const Box& box) const {
  const Box result = box_of_input(depends_[value] ? Pending{{value, box}} : Pending());
  Region region;
  for (const int axis : feed_.inputs[number_].layout.axes) {
    region.first.push_back(result[axis].first);
    region.size.push_back(result[axis].size());
  }
  return region;
}

}  // namespace cnnscope
