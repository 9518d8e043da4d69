#include "model/candidate_table.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/shape.h"

namespace cnnscope {
namespace {

/// The columns are the last axis that has no places. Without places, they are the third or later.
View with_column_axis(const Graph& graph, View view, std::span<const Places> places) {
  const Shape shape = graph.shape(view);
  view.channel_axis = rank_of(shape) > 2 && places.empty() ? rank_of(shape) - 1 : -1;
  for (int axis = 1; !places.empty() && axis < rank_of(shape); ++axis) {
    if (shape[axis] > 1 && !places.back().varies_along(view.order[axis])) view.channel_axis = axis;
  }
  return view;
}

/// Walks back from one value of an output. What it learns of a node serves all columns.
class SourceFinder {
 public:
  explicit SourceFinder(const Graph& graph) : graph_(graph) {}

  ColumnSource source_of(ValueId id, Box box) {
    for (bool picked = false;;) {
      ColumnSource source = describe(id);
      source.picked = picked;
      const Node& node = graph_[id = source.node];
      if (source.is_probability() ||
          !(moves_values(node) || is_join(node) || is_cast(node) || picks_by_index(node))) {
        return source;
      }
      picked |= picks_by_index(node);
      const Site site = graph_.site(id);
      Box read;
      const auto is_read = [&](const ValueId& input) {
        read = node.primitive->reads(site, static_cast<int>(&input - node.inputs.data()), box);
        return std::ranges::none_of(read, &Interval::empty);
      };
      const auto input = std::ranges::find_if(node.inputs, is_read);
      if (input == node.inputs.end()) return source;
      // Any one of the rows that may have been picked tells what its column is.
      for (size_t axis = 0; axis < read.size(); ++axis) {
        const int64_t first = read[axis].clipped(graph_[*input].shape[axis]).first;
        read[axis] = {first, first};
      }
      id = *input;
      box = read;
    }
  }

 private:
  const ColumnSource& describe(ValueId id) {
    const auto [place, is_new] = known_.try_emplace(id);
    if (!is_new) return place->second;
    const FinalActivation last = final_activation(graph_, id);
    if (last.kind != FinalActivation::Kind::none) return place->second = {last.logits, last.kind};
    const Node& behind = graph_[unscaled(graph_, id)];
    return place->second = {.node = unquantized(graph_, id),
                            .raw = convolution_of(behind) != nullptr,
                            .exponential = unary_function(behind, UnaryOp::exp) != nullptr};
  }

  const Graph& graph_;
  std::map<ValueId, ColumnSource> known_;
};

}  // namespace

CandidateTable::CandidateTable(const Feed& feed, std::string named, const View& stored)
    : name(std::move(named)),
      view(with_column_axis(*feed.graph, stored, feed.main_positions()->of(stored.value))),
      layout(*feed.graph, view, feed.batch),
      folded(feed.layout(stored)) {
  SourceFinder finder(*feed.graph);
  for (int64_t column = 0; column < columns(); ++column)
    sources.push_back(finder.source_of(view.value, layout.stored_box(0, column)));

  const std::vector<Places> places = feed.main_positions()->of(view.value);
  if (places.empty() || places.back().dimensions() != 2) return;
  Shape shape = places.back().shape;
  if (view.channel_axis >= 0) shape[view.order[view.channel_axis]] = 1;
  const Layout one_column(permuted(shape, view.order), view.order, view.channel_axis, feed.batch);
  centres.resize(rows());
  for (size_t axis = 0; axis < 2; ++axis) {
    const Tensor along = one_column.arranged(broadcast(places.back().coordinates[axis + 1], shape));
    for (int64_t row = 0; row < rows(); ++row) centres[row][axis] = along.data()[row];
  }
}

int64_t CandidateTable::probabilities_from(int64_t first) const {
  int64_t end = first;
  while (end < columns() && sources[end].is_probability()) ++end;
  return end - first;
}

}  // namespace cnnscope
