// Methods that hide parts of the input, and see what the target loses.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/explain/trials.h"
#include "model/backdrop.h"
#include "model/statistics.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

/// Along each axis: the default patches that fit the input, and the cells of a RISE mask.
constexpr int64_t kCellsAcross = 7;
constexpr int64_t kMostTrials = 1 << 22;
/// The steps of a deletion or insertion curve, and the random maps that are averaged.
constexpr int64_t kCurveSteps = 20;
constexpr int64_t kRandomMaps = 3;

const Shape& size_of_input(const ExplainContext& context) {
  const Shape& size = context.input.layout.extents;
  if (size.empty())
    fail<UsageError>("the input has no positions to hide. Use {}", option("method", "gradient"));
  return size;
}

/// What hides a position, as an array that broadcasts to the input.
Tensor blank_of(const ExplainContext& context) {
  const InputFeed& input = context.feed.inputs[context.input.number];
  return input.layout.along_channels(blank_values(context.job, input, 0));
}

/// `values` are (batch, spatial...). What lies above `floor` is drawn.
Explanation over_input(Explanation result, const ExplainContext& context, const Tensor& values,
                       float floor) {
  const Shape& size = context.input.layout.extents;
  const Tensor map = batch_item(values).reshaped(with_one_channel(size));
  result.maps = {elementwise(BinaryOp::maximum, elementwise(BinaryOp::subtract, map, floor), 0)};
  result.values = values;
  result.placement = over_whole_input(size, size);
  return result;
}

Tensor zeros_for_each_position(const ExplainContext& context) {
  Shape shape = context.input.layout.shape();
  shape.pop_back();
  return Tensor::filled(shape, 0);
}

Tensor random_cells(const Shape& grid, std::mt19937_64& random, uint64_t levels) {
  Tensor cells(with_one_channel(grid));
  for (float& cell : cells.values()) cell = static_cast<float>(random() % levels);
  return cells;
}

/// Coarse cells that are on or off, blurred and shifted. Every other mask is the one before turned
/// over, so that all pixels are shown equally often.
Tensor rise_mask(const Shape& size, int64_t seed, int64_t number) {
  std::seed_seq seeds{seed, number / 2};
  std::mt19937_64 random(seeds);
  MapPlacement placement = over_whole_input(Shape(size.size(), kCellsAcross), size);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    Affine& to_input = placement.to_input[axis];
    to_input.shift = -to_input.scale * (0.5 + static_cast<double>(random() % 1024) / 1024);
    placement.grid[axis] += 2;
  }
  Tensor cells = random_cells(placement.grid, random, 2);
  for (float& cell : cells.values()) cell = number % 2 == 0 ? cell : 1 - cell;
  return spread(cells, placement, size);
}

/// Each position's place when all are sorted by falling heat, as a share from 0 to 1.
Tensor ranks_of(const Tensor& heat, std::mt19937_64& random) {
  std::vector<std::tuple<float, uint64_t, int64_t>> order;
  order.reserve(heat.size());
  for (int64_t i = 0; i < heat.size(); ++i) order.emplace_back(-heat.data()[i], random(), i);
  std::ranges::sort(order);
  Tensor ranks(heat.shape());
  for (int64_t i = 0; i < heat.size(); ++i)
    ranks.data()[std::get<2>(order[i])] = static_cast<float>((i + 0.5) / heat.size());
  return ranks;
}

}  // namespace

Explanation occlude(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const ExplainOptions& options = request.options;
  const Layout& layout = context.input.layout;
  const Shape& size = size_of_input(context);
  const int64_t side =
      options.patch.value_or(std::max<int64_t>(std::ranges::max(size) / kCellsAcross, 1));
  const int64_t step = options.step.value_or(std::max<int64_t>(side / 2, 1));
  if (step > side || side > std::ranges::max(size)) {
    fail<UsageError>(
        "a patch of {} in steps of {} does not cover an input of {}. The step is at most the "
        "patch, and that at most the input",
        side, step, to_string(size));
  }
  // As in Captum, the last patch along an axis may hang over its end.
  Shape places;
  for (const int64_t extent : size)
    places.push_back(ceil_div(std::max<int64_t>(extent - side, 0), step) + 1);
  const int64_t count = element_count(places);
  if (count > kMostTrials)
    fail<UsageError>("{} patches are past the limit of {}. Give a larger {}", count, kMostTrials,
                     option("step"));
  const auto patch = [&](int64_t number) {
    Box box;
    for (const int64_t at : Layout::position_in(places, number))
      box.push_back(Interval{at * step, at * step + side - 1}.clipped(size[box.size()]));
    return box;
  };

  Explanation result;
  const Trials trials(request, context.input.node, result, true);
  const Tensor blank = blank_of(context);
  const auto hidden = trials.measure(count, false, [&](int64_t number) {
    Shape shape = context.values().shape();
    Box part = whole_box(shape);
    const Box box = patch(number);
    for (size_t axis = 0; axis < box.size(); ++axis) {
      part[layout.axes[axis]] = box[axis];
      shape[layout.axes[axis]] = box[axis].size();
    }
    return Rerun::Change{{broadcast(blank, shape)}, part};
  });

  const std::vector<double> shown = trials.logits();
  const Shape strides = strides_of(size);
  Tensor drops = zeros_for_each_position(context);
  Tensor covers = Tensor::filled(size, 0);
  for (int64_t number = 0; number < count; ++number) {
    Shape extents;
    int64_t corner = 0;
    for (const Interval& along : patch(number)) {
      corner += along.first * strides[extents.size()];
      extents.push_back(along.size());
    }
    for (int64_t i = 0; i < element_count(extents); ++i) {
      const int64_t position = corner + offset_of(i, extents, strides);
      ++covers.data()[position];
      for (int64_t item = 0; item < layout.batch; ++item)
        drops.data()[item * layout.positions + position] +=
            static_cast<float>(shown[item] - hidden[number][item]);
    }
  }
  result.notes.push_back(
      {fmt::format("occlusion: {} patches of {}, in steps of {}", count, side, step)});
  return over_input(std::move(result), context, elementwise(BinaryOp::divide, drops, covers), 0);
}

Explanation rise(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const Shape& size = size_of_input(context);
  const Tensor& given = request.options.rise_masks;
  if (given &&
      (given.rank() != rank_of(size) + 1 || given.size() == 0 || batch_item(given).shape() != size))
    fail<UsageError>("the masks are {}, and each must be {}, as the input is",
                     to_string(given.shape()), to_string(size));
  const int64_t count = given ? given.shape()[0] : round_up(request.steps(), 2);
  const auto mask = [&](int64_t i) {
    return given ? batch_item(given, i) : rise_mask(size, request.options.seed, i);
  };

  Explanation result;
  const Trials trials(request, context.input.node, result);
  const auto chances = trials.measure(count, true, [&](int64_t i) {
    return Rerun::Change{{elementwise(BinaryOp::multiply, context.values(),
                                      for_each_channel(context.input, mask(i)))}};
  });
  Tensor values = zeros_for_each_position(context);
  std::vector<double> sums(values.size());
  for (int64_t i = 0; i < count; ++i) {
    const Tensor shown = mask(i);
    double* sum = sums.data();
    for (const double chance : chances[i]) {
      for (const float share : shown.values()) *sum++ += chance * share;
    }
  }
  // Half of the pixels are shown at a time.
  std::ranges::transform(sums, values.data(),
                         [&](double sum) { return static_cast<float>(2 * sum / count); });
  result.notes.push_back({fmt::format("RISE: {} masks", count)});
  return over_input(std::move(result), context, values, finite_range(batch_item(values)).first);
}

Faithfulness measure_faithfulness(const ExplainRequest& request, const Explanation& explanation) {
  const ExplainContext& context = request.context;
  const Shape& size = size_of_input(context);
  const MapPlacement& placement = explanation.placement;
  if (placement.grid.empty())
    fail<UsageError>("this map is not known to lie in the input, so it cannot be scored");
  std::mt19937_64 random(request.options.seed);
  std::vector<Tensor> ranks = {
      ranks_of(spread(heat_of(explanation.maps.at(0), 0), placement, size), random)};
  // Random maps are as coarse as this one, since scattered pixels hide less than patches do.
  Shape grid = placement.grid;
  if (method_named(explanation.method).is_overlay() && grid == size)
    grid.assign(size.size(), 2 * kCellsAcross);
  while (std::ssize(ranks) <= kRandomMaps)
    ranks.push_back(ranks_of(
        spread(random_cells(grid, random, 1 << 20), over_whole_input(grid, size), size), random));

  Explanation unused;
  const Trials trials(request, context.input.node, unused);
  const Tensor blank = blank_of(context);
  const Tensor from_blank = elementwise(BinaryOp::subtract, context.values(), blank);
  // The first two show nothing and everything. The rest go by map, then by curve, then by step.
  constexpr int64_t kInner = kCurveSteps - 1;
  const auto chances = trials.measure(2 + 2 * kInner * std::ssize(ranks), true, [&](int64_t i) {
    const Tensor share = Tensor::filled({}, i < 2 ? i : ((i - 2) % kInner + 1.F) / kCurveSteps);
    const Tensor& rank = ranks[std::max<int64_t>(i - 2, 0) / (2 * kInner)];
    const bool deletes = i >= 2 && (i - 2) / kInner % 2 == 0;
    const Tensor shown = deletes ? elementwise(BinaryOp::less, share, rank)
                                 : elementwise(BinaryOp::less, rank, share);
    return Rerun::Change{{elementwise(
        BinaryOp::add, blank,
        elementwise(BinaryOp::multiply, from_blank, for_each_channel(context.input, shown)))}};
  });
  const auto area = [&](int64_t curve) {
    double sum = (chances[0][0] + chances[1][0]) / 2;
    for (int64_t step = 0; step < kInner; ++step) sum += chances[2 + curve * kInner + step][0];
    return sum / kCurveSteps;
  };
  Faithfulness areas{area(0), area(1)};
  for (int64_t map = 1; map <= kRandomMaps; ++map) {
    areas.random_deletion += area(2 * map) / kRandomMaps;
    areas.random_insertion += area(2 * map + 1) / kRandomMaps;
  }
  return areas;
}

std::string Faithfulness::describe() const {
  return fmt::format("deletion {:.3f} (random {:.3f}), insertion {:.3f} (random {:.3f})", deletion,
                     random_deletion, insertion, random_insertion);
}

}  // namespace cnnscope
