#include "runtime/strips.h"

#include <algorithm>
#include <atomic>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

/// What one thread may keep in its cache beside the weights and the values that pass through.
int64_t room_bytes() { return core_cache_bytes() / 2; }

/// In one item. With less, setting up a strip takes as long as computing it.
constexpr int64_t kSmallestHandedBytes = int64_t{32} << 10;
/// Fewer rows than this do not divide evenly among threads.
constexpr int64_t kFewestRowsEach = 3;
constexpr double kMostOverlap = 0.3;

struct Rows {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t count() const { return end - begin; }
};

int64_t row_values(const Shape& shape) { return element_count(shape, 2, rank_of(shape)); }

/// How a step's rows depend on those of its operands.
struct StripLayer {
  WindowAxis window;
  int64_t input_rows;
  int64_t rows;
  int64_t row_size;

  Rows reads(Rows output) const {
    const auto inside = [&](int64_t row) { return std::clamp<int64_t>(row, 0, input_rows); };
    return {inside(window.start(output.begin)),
            inside(window.start(output.end - 1) + window.span())};
  }
};

std::optional<StripLayer> strip_layer(const Graph& graph, const Step& step, Usage usage) {
  const Node& head = graph[step.head];
  if (head.shape.size() < 3 || element_count(head.shape) == 0) return {};
  if (!step.computes_head)
    return StripLayer{{}, head.shape[1], head.shape[1], row_values(head.shape)};
  const std::optional<WindowAxis> window = head.primitive->row_window(graph.site(step.head), usage);
  if (!window) return {};
  for (int i = 0; i < std::ssize(head.inputs); ++i) {
    const Node& input = graph[head.inputs[i]];
    if (element_count(input.shape) == 0 || (head.primitive->packs(i) && !input.constant)) return {};
  }
  return StripLayer{*window, graph[head.inputs[0]].shape[1], head.shape[1], row_values(head.shape)};
}

/// The bytes that are handed on for a strip of the last layer's `rows` rows.
int64_t strip_bytes(std::span<const StripLayer> layers, int64_t rows) {
  int64_t bytes = 0;
  for (size_t i = layers.size() - 1; i > 0; --i) {
    const WindowAxis& window = layers[i].window;
    rows = std::min((rows - 1) * window.stride + window.span(), layers[i].input_rows);
    bytes += rows * layers[i - 1].row_size * 4;
  }
  return bytes;
}

/// How many of the first layer's rows two neighbouring strips both need.
int64_t shared_rows(std::span<const StripLayer> layers) {
  int64_t rows = 0;
  for (size_t i = layers.size() - 1; i > 0; --i) {
    rows = (rows - 1) * layers[i].window.stride + layers[i].window.span();
    rows = std::clamp<int64_t>(rows, 0, layers[i].input_rows);
  }
  return rows;
}

int64_t weight_bytes(const Graph& graph, const Step& step) {
  const Node& head = graph[step.head];
  int64_t bytes = 0;
  for (int i = 0; step.computes_head && i < std::ssize(head.inputs); ++i) {
    if (head.primitive->packs(i)) bytes += element_count(graph[head.inputs[i]].shape) * 4;
  }
  return bytes;
}

/// Whether step `next` takes the result of the step before it, and no other of the series.
bool continues_series(const Graph& graph, const Schedule& schedule, size_t first, size_t next,
                      bool keeps_results) {
  const Step& giver = schedule.steps[next - 1];
  const Step& taker = schedule.steps[next];
  const ValueId handed = giver.result();
  const auto is_inside = [&](ValueId id) {
    return id >= 0 && schedule.step_of[id] >= static_cast<int>(first);
  };
  const auto is_wanted = [&](ValueId id) { return is_inside(id) && schedule.is_wanted[id]; };
  std::vector<ValueId> taken = taker.inputs(graph);
  if (std::erase(taken, handed) == 0 || std::ranges::any_of(taken, is_inside) ||
      std::ranges::any_of(giver.chain, is_inside, &Link::operand) ||
      std::ranges::any_of(taker.chain, is_inside, &Link::operand)) {
    return false;
  }
  if (!keeps_results &&
      (is_wanted(giver.head) || std::ranges::any_of(giver.chain, is_wanted, &Link::node))) {
    return false;
  }
  // Without an epilogue, a value can be written to one place only.
  if (giver.computes_head && !graph[giver.head].primitive->takes_epilogue() &&
      (is_wanted(handed) || std::ranges::count(taker.last_reads, handed) == 0)) {
    return false;
  }
  // A series must end somewhere, and it costs least where the network is narrowest.
  const auto size = [&](ValueId id) { return element_count(graph[id].shape); };
  return size(handed) >= std::min(size(giver.inputs(graph)[0]), size(taker.result()));
}

/// Takes one strip after another through a series.
class StripRun {
 public:
  StripRun(const Graph& graph, std::span<const StripStep> steps, Usage usage)
      : graph_(graph), steps_(steps) {
    for (const StripStep& step : steps) layers_.push_back(*strip_layer(graph, *step.step, usage));
    const int64_t rows = layers_.back().rows;
    const int64_t items = graph[steps.back().step->head].shape[0];
    int64_t height = 1;
    while (height < rows && strip_bytes(layers_, height + 1) <= room_bytes()) ++height;
    strips_ = std::min(rows, round_up(ceil_div(rows, height), ceil_div(thread_count(), items)));
    tasks_ = items * strips_;

    std::vector<int64_t> most_rows(layers_.size());
    std::vector<Rows> none(layers_.size());
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const std::vector<Needs> needs = find_needs(strip, none);
      for (size_t i = 0; i + 1 < layers_.size(); ++i) {
        most_rows[i] = std::max(most_rows[i], needs[i].all.count());
      }
    }
    for (size_t i = 0; i < layers_.size(); ++i) {
      offsets_.push_back(offsets_.back() + round_up(most_rows[i] * layers_[i].row_size, 16));
    }
  }

  void run() const {
    static std::atomic<int64_t> runs = 0;
    const int64_t run = ++runs;
    parallel_for(tasks_, [&](int64_t task) {
      // A thread mostly takes the strip under its last one, and then has the rows that they share.
      thread_local Scratch scratch;
      thread_local std::vector<Rows> kept;
      thread_local std::pair<int64_t, int64_t> expected;
      if (expected != std::pair(run, task) || task % strips_ == 0) kept.assign(layers_.size(), {});
      run_strip(task / strips_, task % strips_, scratch.floats(offsets_.back()), kept);
      expected = {run, task + 1};
    });
  }

 private:
  /// A layer's rows for one strip. Those from `fresh` on must be computed, and those from `own` on
  /// belong to no earlier strip.
  struct Needs {
    Rows all;
    int64_t fresh;
    int64_t own;
  };

  std::vector<Needs> find_needs(int64_t strip, std::span<const Rows> kept) const {
    std::vector<Needs> needs(layers_.size());
    const int64_t rows = layers_.back().rows;
    Rows own{rows * strip / strips_, rows * (strip + 1) / strips_};
    int64_t first = own.begin;
    for (size_t i = layers_.size(); i-- > 0;) {
      needs[i] = {{first, own.end}, std::max(first, kept[i].end), own.begin};
      const StripLayer& layer = layers_[i];
      // Rows that no window reads may still be wanted.
      own = {strip == 0 ? 0 : layer.reads({0, own.begin}).end,
             strip + 1 == strips_ ? layer.input_rows : layer.reads({0, own.end}).end};
      first = std::min(own.begin, layer.reads({needs[i].fresh, 0}).begin);
    }
    return needs;
  }

  void run_strip(int64_t item, int64_t strip, float* room, std::span<Rows> kept) const {
    const std::vector<Needs> needs = find_needs(strip, kept);
    std::vector<kernels::Stage> stages;
    std::vector<const float*> inputs;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const StripLayer& layer = layers_[i];
      const StripStep& step = steps_[i];
      const auto [all, fresh, own] = needs[i];
      const bool hands_on = i + 1 < layers_.size();
      const auto kept_row = [&](size_t of, int64_t row) {
        return room + offsets_[of] + (row - kept[of].begin) * layers_[of].row_size;
      };
      if (hands_on && fresh > all.begin && all.begin > kept[i].begin) {
        std::copy(kept_row(i, all.begin), kept_row(i, fresh), room + offsets_[i]);
      }
      kept[i] = all;
      const std::vector<ValueId> operands = step.step->inputs(graph_);
      for (const Rows rows : {Rows{fresh, own}, Rows{own, all.end}}) {
        if (rows.count() <= 0) continue;
        stages.clear();
        const int64_t offset = (item * layer.rows + rows.begin) * layer.row_size;
        for (kernels::Stage stage : step.stages) {
          if (stage.target && rows.begin < own) continue;
          if (stage.target) stage.target += offset;
          if (stage.operand && !stage.per_channel()) stage.operand += offset;
          stages.push_back(stage);
        }
        if (hands_on) stages.push_back({.target = kept_row(i, rows.begin)});
        const Rows read = layer.reads(rows);
        inputs = step.inputs;
        for (size_t k = 0; k < inputs.size(); ++k) {
          inputs[k] = !inputs[k] ? kept_row(i - 1, read.begin)
                                 : inputs[k] + (item * layer.input_rows + read.begin) *
                                                   row_values(graph_[operands[k]].shape);
        }
        if (step.kernel) {
          const int64_t padding = read.begin - layer.window.start(rows.begin);
          (*step.kernel)(inputs, {read.count(), rows.count(), padding}, stages);
        } else {
          kernels::apply_epilogue(inputs[0], graph_[step.step->head].shape.back(), 0,
                                  rows.count() * layer.row_size, stages);
        }
      }
    }
  }

  const Graph& graph_;
  std::span<const StripStep> steps_;
  std::vector<StripLayer> layers_;
  /// In one item, and in all.
  int64_t strips_;
  int64_t tasks_;
  /// Where each layer's rows are in a thread's working memory, and then its size.
  std::vector<int64_t> offsets_ = {0};
};

}  // namespace

bool StripSeries::pays() const {
  const int64_t threads = thread_count();
  if (rows < kFewestRowsEach * threads) return false;
  return bytes / threads > room_bytes() || (threads > 1 && overlap * (threads - 1) < kMostOverlap);
}

std::vector<StripSeries> find_strip_series(const Graph& graph, const Schedule& schedule,
                                           Usage usage, bool keeps_results) {
  const std::vector<Step>& steps = schedule.steps;
  std::vector<StripSeries> found;
  for (size_t first = 0; first < steps.size();) {
    StripSeries series{.first = first, .end = first + 1};
    std::vector<StripLayer> layers;
    int64_t weights = 0;
    for (size_t i = first; i < steps.size(); ++i) {
      const Shape& handed = graph[steps[i > first ? i - 1 : i].head].shape;
      const int64_t bytes = element_count(handed) * 4;
      if (bytes == 0 || handed.empty() || bytes / handed[0] < kSmallestHandedBytes) break;
      if (bytes <= room_bytes() && thread_count() == 1) break;
      if (i > first && !continues_series(graph, schedule, first, i, keeps_results)) break;
      const std::optional<StripLayer> layer = strip_layer(graph, steps[i], usage);
      if (!layer) break;
      layers.push_back(*layer);
      // Every strip reads all the weights again.
      weights += weight_bytes(graph, steps[i]);
      if (weights > room_bytes() / 2 || strip_bytes(layers, 1) > room_bytes()) break;
      const int64_t items = handed[0];
      series = {
          first, i + 1, std::max(series.bytes, bytes), items * layer->rows,
          static_cast<double>(shared_rows(layers)) / static_cast<double>(items * layers[0].rows)};
    }
    if (series.end > first + 1) found.push_back(series);
    first = series.end;
  }
  return found;
}

void run_in_strips(const Graph& graph, std::span<const StripStep> steps, Usage usage) {
  StripRun(graph, steps, usage).run();
}

}  // namespace cnnscope
