// Attention weights, found in the graph as any softmax over places that a product then reads.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/explain/methods.h"
#include "model/backdrop.h"

namespace cnnscope {
namespace {

/// One side of attention: its queries or its keys.
struct Tokens {
  Tokens() = default;
  Tokens(const Cells& cells, Tensor cell_numbers)
      : grid(cells.extents.begin() + 1, cells.extents.end()),
        to_input(cells.to_input.begin() + 1, cells.to_input.end()),
        count(element_count(grid)),
        numbers_(std::move(cell_numbers)) {}

  /// The row-major cell of a value of the weights, counted through the batch, or -1.
  int64_t number(const Shape& weights, int64_t index) const {
    if (!numbers_) return -1;
    return static_cast<int64_t>(
        numbers_.data()[offset_of(index, weights, broadcast_strides(numbers_.shape(), weights))]);
  }

  /// Empty for tokens that lie nowhere, as a detector's queries do.
  Shape grid;
  std::vector<Affine> to_input;
  int64_t count = 0;

 private:
  Tensor numbers_;
};

/// A matrix for each head, window and item. A token is known by its cell, or where it has none, by
/// the number of cells plus its place in the matrix.
struct Attention {
  ValueId node;
  Shape shape;
  Tokens queries;
  Tokens keys;

  int64_t row_size() const { return shape.back(); }
  int64_t rows_in_matrix() const { return shape.end()[-2]; }

  /// Calls visit(item, query, keys, weights) for each row.
  template <class Visit>
  void for_each_row(const Tensor& values, const Visit& visit) const {
    std::vector<int64_t> tokens(row_size());
    int64_t item = 0;
    for (int64_t row = 0; row * row_size() < values.size(); ++row) {
      // All rows of one matrix have the same keys.
      for (int64_t k = 0; row % rows_in_matrix() == 0 && k < row_size(); ++k) {
        const int64_t number = keys.number(shape, row * row_size() + k);
        if (number >= 0) item = number / keys.count;
        tokens[k] = number >= 0 ? number % keys.count : keys.count + k;
      }
      const int64_t query = queries.number(shape, row * row_size());
      visit(item, query >= 0 ? query % queries.count : queries.count + row % rows_in_matrix(),
            tokens, values.data() + row * row_size());
    }
  }
};

std::vector<Attention> find_attention(const ExplainContext& context) {
  const Graph& graph = context.graph;
  std::vector<bool> mixes(graph.size());
  std::vector<Attention> found;
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (is_matrix_product(node) ||
        (mixes[id] && (only_rearranges(node) || binary_op(node) || unary_function(node)))) {
      for (const ValueId input : node.inputs) mixes[input] = true;
    }
    if (!mixes[id] || !is_softmax(node) || node.shape.size() < 2) continue;
    Attention attention{id, node.shape};
    for (const Places& places : context.input.positions->of(id)) {
      const std::optional<Cells> cells = Cells::of(places);
      const Tensor numbers = cells ? cells->numbers() : Tensor();
      const bool are_keys = places.varies_along(rank_of(node.shape) - 1);
      if (numbers) (are_keys ? attention.keys : attention.queries) = Tokens(*cells, numbers);
    }
    if (attention.keys.count > 0) found.insert(found.begin(), attention);
  }
  if (found.empty())
    fail<UsageError>("it has no attention over the input's positions. Leave out {}",
                     option("method"));
  return found;
}

const Layer& layer_holding(const Graph& graph, ValueId node) {
  const auto found =
      std::ranges::find_if(graph.layers, [&](const Layer& layer) { return layer.end_node > node; });
  return found == graph.layers.end() ? graph.layers.back() : *found;
}

/// The token that attends: the position asked for, a detection's query, the class token, or else
/// the middle. It is described in `result`.
int64_t choose_query(const ExplainRequest& request, const Attention& attention,
                     Explanation& result) {
  const Tokens& queries = attention.queries;
  const ExplainOptions& options = request.options;
  if (options.at.empty() && queries.count == 0 && request.scores->detection &&
      request.scores->rows == attention.rows_in_matrix()) {
    request.scores->choose_target({}, result);
    return request.scores->row;
  }
  if (options.box || options.class_index || options.class_name || !options.region.empty())
    fail<UsageError>(
        "this attention does not depend on a class or a box. Choose a position with {}",
        option("at"));
  for (int64_t row = 0; options.at.empty() && row < attention.rows_in_matrix(); ++row) {
    if (queries.number(attention.shape, row * attention.row_size()) >= 0) continue;
    result.headline = result.target = queries.count > 0 || attention.rows_in_matrix() == 1
                                          ? "the class token"
                                          : "the first query";
    return queries.count + row;
  }
  if (queries.count == 0)
    fail<UsageError>("its queries have no positions. Leave out {}", option("at"));
  Shape at = queries.grid;
  for (int64_t& extent : at) extent /= 2;
  if (!options.at.empty()) at = options.at[0];
  const Shape shape = with_one_channel(queries.grid);
  const int64_t position =
      Layout(shape, identity_order(rank_of(shape)), rank_of(at), -1).position_number(at);
  result.headline = result.target = "position " + to_string(at);
  result.mark = place_in_picture(request.context, queries.grid, queries.to_input, position);
  return position;
}

/// Keeps what comes before the layer, if one is named. The last must have the position, if one is.
void keep_usable(const ExplainRequest& request, std::vector<Attention>& all) {
  const std::vector<bool> leads =
      request.layer ? ancestors_of(request.context.graph, request.layer->view.value)
                    : std::vector<bool>();
  while (all.size() > 1 && !request.options.at.empty() && all.back().queries.count == 0)
    all.pop_back();
  std::erase_if(all, [&](const Attention& each) { return request.layer && !leads[each.node]; });
  if (all.empty())
    fail<UsageError>("no attention comes before layer '{}'. Name an attention layer, or its block",
                     request.layer->name);
}

void finish(const ExplainContext& context, const Attention& named, const Attention& drawn,
            Explanation& result) {
  const Layer& layer = layer_holding(context.graph, named.node);
  result.layer = layer.name;
  result.module = layer.module;
  result.placement = {drawn.keys.grid,
                      drawn.keys.to_input,
                      {Shape(drawn.keys.grid.size(), 0), context.input.layout.extents}};
  if (result.notes.empty()) result.notes.push_back({"target: " + result.target});
  result.notes.push_back({fmt::format("layer: {}, with maps of {}", layer_in_note(layer),
                                      to_string(drawn.keys.grid))});
}

/// Shares of tokens, moved to another grid. Each new cell takes that of the old cell that it lies
/// in.
std::vector<float> on_grid(const std::vector<float>& shares, const Tokens& from, const Tokens& to,
                           int64_t others) {
  std::vector<float> moved(to.count + others);
  std::copy_n(shares.begin() + from.count, std::min(others, std::ssize(shares) - from.count),
              moved.begin() + to.count);
  std::vector<Affine> to_cells = to.to_input;
  for (Affine& each : to_cells) each = each.inverse();
  const Region everywhere{Shape(from.grid.size(), -limits::kSpatialExtent),
                          Shape(from.grid.size(), 3 * limits::kSpatialExtent)};
  const Tensor cells =
      spread(Tensor(with_one_channel(from.grid), std::span(shares).first(from.count)),
             {from.grid, from.to_input, everywhere}, to_cells, to.grid, Blend::nearest);
  const auto thinning = static_cast<float>(1.0 * from.count / to.count);
  std::ranges::transform(cells.values(), moved.begin(), [&](float x) { return x * thinning; });
  return moved;
}

}  // namespace

Explanation attention_heads(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  std::vector<Attention> all = find_attention(context);
  keep_usable(request, all);
  const Attention& attention = all.back();
  Explanation result;
  const int64_t query = choose_query(request, attention, result);

  const int64_t cells = attention.keys.count;
  std::vector<float> heads;
  attention.for_each_row(context.job.compute({attention.node})[0],
                         [&](int64_t, int64_t own, const auto& keys, const float* weights) {
                           if (own != query) return;
                           heads.resize(heads.size() + cells);
                           for (size_t k = 0; k < keys.size(); ++k) {
                             if (keys[k] < cells) heads.end()[keys[k] - cells] += weights[k];
                           }
                         });
  const int64_t batch = context.feed.batch;
  if (heads.empty() || std::ssize(heads) % (batch * cells) != 0)
    fail("no head of this attention has that query");
  Shape shape = attention.keys.grid;
  shape.insert(shape.begin(), {batch, std::ssize(heads) / (batch * cells)});
  result.values = Tensor(shape, heads);

  const Shape map = with_one_channel(attention.keys.grid);
  result.maps = {Tensor::filled(map, 0)};
  for (int64_t head = 0; head < shape[1]; ++head) {
    result.maps.push_back(batch_item(batch_item(result.values), head).reshaped(map));
    result.maps[0] = elementwise(BinaryOp::add, result.maps[0], result.maps.back());
  }
  result.maps[0] = elementwise(BinaryOp::divide, result.maps[0], shape[1]);
  finish(context, attention, attention, result);
  return result;
}

Explanation attention_rollout(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  std::vector<Attention> all = find_attention(context);
  keep_usable(request, all);
  Explanation result;
  const int64_t query = choose_query(request, all.back(), result);
  // Queries that lie nowhere only start the rollout, which then runs through the self-attention.
  std::erase_if(all, [&, last = all.back().node](const Attention& each) {
    return each.queries.count == 0 && each.node != last;
  });
  std::vector<ValueId> nodes;
  nodes.reserve(all.size());
  for (const Attention& each : all) nodes.push_back(each.node);
  const std::vector<Tensor> values = context.job.compute(nodes);

  std::vector<std::vector<float>> shares(
      context.feed.batch,
      std::vector<float>(all.back().queries.count + all.back().rows_in_matrix()));
  for (std::vector<float>& own : shares) own[query] = 1;
  const Tokens* held = &all.back().queries;
  for (size_t i = all.size(); i-- > 0;) {
    const Attention& attention = all[i];
    const bool is_self = attention.queries.count > 0;
    for (std::vector<float>& own : shares) {
      if (is_self) own = on_grid(own, *held, attention.queries, attention.rows_in_matrix());
    }
    std::vector<std::vector<float>> next(
        shares.size(), std::vector<float>(attention.keys.count + attention.row_size()));
    attention.for_each_row(values[i],
                           [&](int64_t item, int64_t own, const auto& keys, const float* weights) {
                             const float share = shares[item][own];
                             for (size_t k = 0; share != 0 && k < keys.size(); ++k)
                               next[item][keys[k]] += share * weights[k];
                           });
    // The mean of the heads, and an equal part for the residual connection.
    for (size_t item = 0; item < shares.size(); ++item) {
      const double total = std::accumulate(next[item].begin(), next[item].end(), 0.0);
      const std::vector<float> kept =
          is_self ? on_grid(shares[item], attention.queries, attention.keys, attention.row_size())
                  : std::vector<float>(next[item].size());
      for (size_t k = 0; k < kept.size(); ++k)
        next[item][k] = static_cast<float>(next[item][k] / total + kept[k]) / (is_self ? 2 : 1);
    }
    shares = std::move(next);
    held = &attention.keys;
  }

  Shape shape = held->grid;
  shape.insert(shape.begin(), context.feed.batch);
  result.values = Tensor(shape);
  for (size_t item = 0; item < shares.size(); ++item)
    std::copy_n(shares[item].begin(), held->count, result.values.data() + item * held->count);
  result.maps = {batch_item(result.values).reshaped(with_one_channel(held->grid))};
  finish(context, all.back(), all[0], result);
  return result;
}

}  // namespace cnnscope
