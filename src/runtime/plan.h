#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/schedule.h"
#include "runtime/strips.h"

namespace cnnscope {

struct PlanOptions {
  /// `repeated` packs all weights once. `once` packs each layer's as it runs, and drops them.
  Usage usage = Usage::repeated;
  /// The results are all kept until the end, rather than used and dropped one by one.
  bool keeps_results = true;

  auto operator<=>(const PlanOptions&) const = default;
};

/// Computes the wanted values of a graph from the given ones. Only what they need is computed or
/// read. It is immutable, and may run on several threads at once.
class Plan {
 public:
  /// Throws if a run would need more memory than the machine has.
  Plan(std::shared_ptr<const Graph> graph, std::vector<ValueId> given, std::vector<ValueId> wanted,
       PlanOptions options = {});

  /// Takes each result, with its place in `wanted`, as soon as it exists.
  using Sink = std::function<void(size_t, const Tensor&)>;
  /// Hears of each step when it is done, so steps then run one by one. It may throw to stop the
  /// run.
  using Observer = std::function<void(const Step&)>;

  /// `inputs` are in the order of `given`. Uses the caller's ThreadScope.
  void stream(std::span<const Tensor> inputs, const Sink& sink,
              const Observer& observer = {}) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;

  /// The most memory that computed values take at any moment of a run.
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  class Run;

  Kernel prepare(const Step& step) const;
  std::vector<StripKernel> prepare(const StripSeries& series) const;
  std::vector<ConstantPtr> constants_of(const Step& step) const;
  int64_t find_peak_bytes() const;

  std::shared_ptr<const Graph> graph_;
  std::vector<ValueId> given_;
  std::vector<ValueId> wanted_;
  PlanOptions options_;
  Schedule schedule_;
  int64_t peak_bytes_;
  /// For each step, the places in `wanted_` that it completes. The first entry is for no step.
  std::vector<std::vector<size_t>> results_;
  std::vector<Kernel> kernels_;
  std::vector<StripSeries> series_;
  std::vector<std::vector<StripKernel>> strip_kernels_;
};

}  // namespace cnnscope
