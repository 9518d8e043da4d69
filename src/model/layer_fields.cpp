// Each layer's positions are traced back only as far as earlier layers, whose fields are known.
#include "model/layer_fields.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "core/shape.h"
#include "model/receptive_field.h"

namespace cnnscope {
namespace {

/// Longer axes are taken to go on as they began.
constexpr int64_t kMostProbed = 1 << 14;

bool is_finite(const Interval& interval) { return !interval.empty() && !interval.is_all(); }

Interval shifted(const Interval& interval, double distance) {
  // The clamp keeps the sum in range, and is far enough to mean everything.
  const int64_t step = std::llround(std::clamp(distance, -1e12, 1e12));
  return interval.mapped([&](Interval i) { return Interval{i.first + step, i.last + step}; });
}

Box narrowed(Box box, int axis, int64_t position) {
  box[axis] = {position, position};
  return box;
}

/// What a value's positions see along one axis of the input, as if the value went on for ever.
struct AxisField {
  /// The value's stored axis that decides it, or -1 where every position sees the same.
  int driver = -1;
  /// For the first positions. Later and earlier ones repeat these, `stride` apart.
  std::vector<Interval> seen;
  double stride = 0;

  Interval at(int64_t position) const {
    const int64_t start = floor_div(position, std::ssize(seen)) * std::ssize(seen);
    return shifted(seen[position - start], static_cast<double>(start) * stride);
  }

  Interval behind(const Box& box) const {
    if (driver < 0) return seen[0];
    return box[driver].mapped([&](Interval positions) {
      // Only the first and the last repetition can hold an end.
      const int64_t count = std::min(positions.size(), std::ssize(seen));
      Interval all;
      for (int64_t i = 0; i < count; ++i) {
        all = all.joined(at(positions.first + i));
        if (positions.size() > count) all = all.joined(at(positions.last - i));
      }
      return all;
    });
  }
};

/// The mean step between the first two finite fields that are `apart` positions from each other.
double stride_of(std::span<const Interval> seen, size_t apart) {
  for (size_t i = 0; apart > 0 && i + apart < seen.size(); ++i) {
    if (is_finite(seen[i]) && is_finite(seen[i + apart])) {
      return static_cast<double>(seen[i + apart].first - seen[i].first) / apart;
    }
  }
  return 0;
}

/// Cuts the field down to one period, if it holds at least two.
bool keep_one_period(AxisField& field) {
  const std::span<const Interval> seen = field.seen;
  for (size_t period = 1; 2 * period <= seen.size(); ++period) {
    const double stride = stride_of(seen, period);
    const auto repeats = [&](const Interval& early, const Interval& late) {
      return shifted(early, stride * period) == late;
    };
    if (std::equal(seen.begin(), seen.end() - period, seen.begin() + period, repeats)) {
      field.seen.resize(period);
      field.stride = stride;
      return true;
    }
  }
  return false;
}

/// The fields of a graph's layers in one input. Layers must be asked for in order.
class FieldSurvey {
 public:
  FieldSurvey(const Feed& feed, int input)
      : feed_(feed),
        graph_(*feed.graph),
        input_(input),
        tracer_(feed, input),
        name_(graph_.inputs[input].name),
        axes_(feed.inputs[input].layout.axes),
        known_(graph_.size()) {
    for (const int axis : axes_) known_[tracer_.input()].push_back({axis, {{0, 0}}, 1});
  }

  std::optional<ReceptiveField> field_of(const View& layer) {
    if (axes_.empty() || !tracer_.depends_on_input(layer.value)) return {};
    if (known_[layer.value].empty()) known_[layer.value] = survey(layer);
    ReceptiveField field{name_};
    for (size_t i = 0; i < axes_.size(); ++i) {
      const AxisField& along = known_[layer.value][i];
      add_axis(field, along, along.driver < 0 ? 1 : graph_[layer.value].shape[along.driver],
               graph_[tracer_.input()].shape[axes_[i]]);
    }
    if (!field.whole_input) follow_grid(layer, field);
    return field;
  }

 private:
  /// Tokens step as their grid does, and not as the axis that they are stored along.
  void follow_grid(const View& layer, ReceptiveField& field) const {
    const Layout layout = feed_.layout(layer, feed_.inputs[input_]);
    if (!layout.is_refolded()) return;
    const Box first = probe(layer.value, layout.stored_box(0, -1));
    for (size_t i = 0; i < axes_.size(); ++i) {
      field.stride[i] = layout.grid[i] > 1 ? layout.to_input[i].scale : 0;
      field.padding[i] = is_finite(first[i]) ? -first[i].first : 0;
    }
  }

  /// What the positions in `frame` see along each axis of the input.
  Box probe(ValueId value, Box frame) const {
    Box seen(axes_.size());
    tracer_.trace(value, std::move(frame), [&](ValueId id, const Box& box) {
      for (size_t i = 0; i < known_[id].size(); ++i) {
        seen[i] = seen[i].joined(known_[id][i].behind(box));
      }
      return known_[id].empty();
    });
    return seen;
  }

  std::vector<AxisField> survey(const View& layer) const {
    const ValueId value = layer.value;
    const Shape& shape = graph_[value].shape;
    const Box whole = whole_box(shape);
    std::vector<AxisField> fields;
    for (const Interval& seen : probe(value, whole)) fields.push_back({-1, {seen}});
    if (Layout(graph_, layer, feed_.batch).axes.empty()) return fields;

    // Once rows and columns have been flattened together, all rows of one column span all columns.
    // So the drivers found so far are held at one position, where it makes no difference which.
    Box held = whole;
    for (size_t axis = 0; axis < fields.size(); ++axis) {
      int driver = find_driver(value, whole, axis);
      const bool has_own = driver >= 0 && held[driver].is_all();
      const int second = has_own || held == whole ? -1 : find_driver(value, held, axis);
      const bool use_held = second >= 0 && holds_everywhere(value, held, second, axis);
      if (use_held) driver = second;
      if (driver < 0) continue;
      fields[axis] = follow(value, use_held ? held : whole, driver, axis);
      held = narrowed(held, driver, shape[driver] / 2);
    }
    return fields;
  }

  /// Axes may have been moved or split, so the driver is whichever narrows the field most, or -1.
  int find_driver(ValueId value, const Box& frame, size_t axis) const {
    // An empty field is probably a gap between the values that an up-sampling spreads out.
    const auto rank = [&](const Box& box) {
      const Interval seen = probe(value, box)[axis];
      return std::tuple(seen.is_all(), seen.empty(), seen.size());
    };
    const Shape& shape = graph_[value].shape;
    int best = -1;
    auto narrowest = rank(frame);
    for (int driver = 0; driver < rank_of(shape); ++driver) {
      const auto width = rank(narrowed(frame, driver, shape[driver] / 2));
      if (width < narrowest) std::tie(best, narrowest) = std::pair(driver, width);
    }
    return best;
  }

  /// Whether the driver's middle position sees the same wherever the held axes are.
  bool holds_everywhere(ValueId value, const Box& held, int driver, size_t axis) const {
    const Shape& shape = graph_[value].shape;
    const Box middle = narrowed(held, driver, shape[driver] / 2);
    const Interval expected = probe(value, middle)[axis];
    for (int other = 0; other < rank_of(shape); ++other) {
      if (held[other].is_all()) continue;
      for (int64_t p = 0; p < std::min(shape[other], kMostProbed); ++p) {
        if (probe(value, narrowed(middle, other, p))[axis] != expected) return false;
      }
    }
    return true;
  }

  AxisField follow(ValueId value, const Box& frame, int driver, size_t axis) const {
    const int64_t extent = std::min(graph_[value].shape[driver], kMostProbed);
    AxisField field{driver};
    // A period may be as long as the axis, and only shows when it comes again.
    for (const int64_t count : {extent + 2, 2 * extent + 2}) {
      while (std::ssize(field.seen) < count) {
        field.seen.push_back(probe(value, narrowed(frame, driver, std::ssize(field.seen)))[axis]);
      }
      if (keep_one_period(field)) return field;
    }
    // Mirrored padding, say, or branches that were resized to fit. The middle is least disturbed.
    field.seen.resize(extent);
    field.stride = stride_of(std::span(field.seen).subspan(extent / 4), extent / 2);
    return field;
  }

  static void add_axis(ReceptiveField& field, const AxisField& along, int64_t positions,
                       int64_t pixels) {
    int64_t largest = 0;
    bool whole = false;
    std::optional<int64_t> padding;
    for (int64_t p = 0; p < std::min(positions, kMostProbed); ++p) {
      const Interval seen = along.at(p).is_all() ? Interval{0, pixels - 1} : along.at(p);
      field.upper_bound |= p > 0 && seen.size() != largest;
      largest = std::max(largest, seen.size());
      whole |= seen.clipped(pixels).size() == pixels;
      if (!padding && !seen.empty()) padding = std::llround(p * along.stride) - seen.first;
    }
    field.size.push_back(largest);
    field.stride.push_back(along.stride);
    field.padding.push_back(padding.value_or(0));
    field.whole_input &= whole;
  }

  const Feed& feed_;
  const Graph& graph_;
  int input_;
  FieldTracer tracer_;
  std::string name_;
  Axes axes_;
  /// By node, then by axis of the input. Empty for a node that is no layer's value.
  std::vector<std::vector<AxisField>> known_;
};

}  // namespace

std::vector<std::optional<ReceptiveField>> layer_fields(const Feed& feed) {
  const Graph& graph = *feed.graph;
  std::vector<std::optional<ReceptiveField>> fields(graph.layers.size());
  for (int input = 0; input < std::ssize(feed.inputs); ++input) {
    FieldSurvey survey(feed, input);
    for (size_t i = 0; i < fields.size(); ++i) {
      std::optional<ReceptiveField> field = survey.field_of(graph.layers[i].view);
      if (!fields[i]) fields[i] = std::move(field);
    }
  }
  return fields;
}

}  // namespace cnnscope
