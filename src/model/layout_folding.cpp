// Finds the grid that a value's places form.
#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "graph/kinds.h"
#include "model/layout.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

/// How far the places reach, summed over the input's axes.
float spread_of(const Places& places) {
  float spread = 0;
  for (const Tensor& values : places.coordinates) {
    if (!values) continue;
    const auto [lowest, highest] = finite_range(values);
    spread += highest - lowest;
  }
  return spread;
}

/// The axes of more than one value along which the places do not vary, as the model numbers them.
Axes free_axes(const View& view, const Places& places) {
  Axes free;
  for (int axis = 0; axis < std::ssize(view.order); ++axis) {
    const int stored = view.order[axis];
    if (places.shape[stored] > 1 && !places.varies_along(stored)) free.push_back(axis);
  }
  return free;
}

/// For each of `count` cells in turn, the rows that lie in it. Empty unless all have equally many.
std::vector<int32_t> rows_by_cell(std::span<const float> numbers, int64_t count) {
  const int64_t placed = std::ranges::count_if(numbers, [](float cell) { return cell >= 0; });
  if (placed % count != 0) return {};
  const int64_t copies = placed / count;
  std::vector<int32_t> rows(placed);
  std::vector<int32_t> filled(count);
  for (int32_t row = 0; row < std::ssize(numbers); ++row) {
    const auto cell = static_cast<int64_t>(numbers[row]);
    if (cell < 0) continue;
    if (filled[cell] == copies) return {};
    rows[cell * copies + filled[cell]++] = row;
  }
  return rows;
}

}  // namespace

Layout::Layout(const Positions& followed, const View& view, int64_t fed_batch)
    : Layout(followed.graph(), view, fed_batch) {
  // Attention weights are read by their columns: what each query looks at.
  const std::vector<Places> all = followed.of(view.value);
  if (all.empty() || (fed_batch > 1 && !all.back().coordinates[0])) return;
  // A flattened map is the features of what follows, unless it is a score for each position.
  const bool is_vector = positions == 1 && channel_axis >= 0 &&
                         all.back().varies_along(view.order[channel_axis]) &&
                         view.order.size() <= 2;
  if (is_vector &&
      final_activation(followed.graph(), view.value).kind == FinalActivation::Kind::none)
    return;
  follow(view, all.back(), followed.input_size());
  const Axes free = free_axes(view, all.back());
  const bool is_wrong = channel_axis >= 0 && all.back().varies_along(view.order[channel_axis]);
  if (!is_placed() && is_wrong && free.size() == 1)
    *this = {followed.graph().shape(view), view.order, free[0], fed_batch};
}

void Layout::follow(const View& view, Places places, const Shape& input_size) {
  const std::optional<Cells> cells = Cells::of(places);
  if (free_axes(view, places).empty() && !(cells && is_plain(*cells, view))) {
    // Every axis has places. Either one runs over a patch, or this is a single channel.
    Places patches{};
    for (int axis = 0; axis < rank_of(places.shape); ++axis) {
      if (!places.varies_along(axis)) continue;
      Places mean = places.averaged(axis);
      mean.shape = places.shape;
      const bool keeps_items = !mean.coordinates[0] == !places.coordinates[0];
      if (keeps_items && spread_of(mean) >= spread_of(patches)) patches = std::move(mean);
    }
    if (patches.dimensions() < places.dimensions() && fold(view, places, input_size, false)) return;
    places = std::move(patches);
  }
  if (places.dimensions() > 0) fold(view, places, input_size, true);
}

/// Whether the axes of positions already run along the input's axes, one each and in order.
bool Layout::is_plain(const Cells& cells, const View& view) const {
  Axes own = axes;
  own.insert(own.begin(), batch_axis);
  std::erase_if(own, [&](int axis) { return axis < 0 || stored_shape_[view.order[axis]] == 1; });
  auto axis = own.begin();
  for (const Tensor& indices : cells.indices) {
    if (!indices) continue;
    if (axis == own.end() || indices.shape()[view.order[*axis++]] != indices.size()) return false;
    for (int64_t i = 0; i < indices.size(); ++i) {
      if (indices.data()[i] != static_cast<float>(i)) return false;
    }
  }
  return axis == own.end();
}

bool Layout::fold(const View& view, const Places& places, const Shape& input_size,
                  bool allows_copies) {
  const std::optional<Cells> cells = Cells::of(places);
  if (!cells) return false;
  const Shape found(cells->extents.begin() + 1, cells->extents.end());
  if (!is_plain(*cells, view)) {
    // A free axis may be one of the input's, whose places were lost, rather than heads.
    const Axes free = free_axes(view, places);
    const int64_t wide = std::ranges::count_if(input_size, [](int64_t size) { return size > 1; });
    const Tensor numbers = cells->numbers();
    if (!numbers || (free.size() > 1 && places.dimensions() < wide)) return false;

    Axes sequence = identity_order(rank_of(places.shape));
    std::erase_if(sequence, [&](int axis) { return std::ranges::count(free, axis) > 0; });
    const Axes row_axes = sequence;
    sequence.insert(sequence.end(), free.begin(), free.end());
    const Axes order = permuted(view.order, sequence);
    const int64_t count = element_count(cells->extents);
    std::vector<int32_t> rows = rows_by_cell(transposed(numbers, order).values(), count);
    const int64_t copies = std::ssize(rows) / count;
    if (copies == 0 || (copies > 1 && !allows_copies)) return false;

    batch = cells->extents[0];
    axes = row_axes;
    channel_axis = free.empty() ? -1 : free.back();
    extents = found;
    if (places.dimensions() == 1) std::erase(extents, 1);
    positions = element_count(found);
    order_ = order;
    row_size_ = element_count(places.shape) / numbers.size();
    channels = copies * row_size_;
    unplaced = (numbers.size() - std::ssize(rows)) / (batch * copies);
    refolded_ = true;
    if (std::ssize(rows) < numbers.size() || !std::ranges::is_sorted(rows))
      rows_ = std::make_shared<const std::vector<int32_t>>(std::move(rows));
  }
  grid = found;
  for (size_t i = 0; i < grid.size(); ++i) {
    to_input.push_back(grid[i] > 1 ? cells->to_input[i + 1] : Affine{1.0 * input_size[i]});
  }
  return true;
}

}  // namespace cnnscope
