#pragma once

#include <span>
#include <vector>

#include "runtime/schedule.h"

// Layers that are too large for a core's cache are bound by memory. Where each step of a series
// reads only nearby rows of the one before, a few rows at a time go through them all on one thread.
// What one step hands to the next then stays in the cache, and is written out only if it has
// another use. Smaller layers gain too when threads share them: the series has one barrier, and its
// values never pass between cores.
namespace cnnscope {

/// The steps [first, end) of a schedule.
struct StripSeries {
  size_t first;
  size_t end;
  /// The size of the largest value that is handed on.
  int64_t bytes;
  /// The last step's rows, in all items.
  int64_t rows;
  /// The share of the first step's rows that both sides of a cut between two threads compute.
  double overlap;

  /// Whether strips are quicker than whole layers, on the current threads.
  bool pays() const;
};

/// In order. Unless results are kept, none is made sooner than it would be step by step.
std::vector<StripSeries> find_strip_series(const Graph& graph, const Schedule& schedule,
                                           Usage usage, bool keeps_results);

/// One step of a series, in one run.
struct StripStep {
  const Step* step;
  /// Null where only the chain runs.
  const StripKernel* kernel;
  /// Whole arrays, or null for the value of the step before.
  std::vector<const float*> inputs;
  /// With whole arrays as operands and targets.
  std::vector<kernels::Stage> stages;
};

void run_in_strips(const Graph& graph, std::span<const StripStep> steps, Usage usage);

}  // namespace cnnscope
