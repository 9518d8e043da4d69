#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "runtime/network.h"

namespace cnnscope {

/// Runs a graph again with other values for some of its nodes. Only the nodes after those are
/// computed, and after a change to part of a map, only the positions that it can reach. It is
/// immutable, and may run on several threads at once.
class Rerun {
 public:
  /// By node: what a whole run leaves for the later ones. The changed and the wanted are among
  /// them.
  using Baseline = std::map<ValueId, Tensor>;

  struct Options {
    Usage usage = Usage::repeated;
    /// Changes will be to parts, for which a baseline has to keep most layers.
    bool in_parts = false;
  };

  /// A changed node may be an input, a computed value, or a constant that is no kernel.
  Rerun(const GraphPtr& graph, std::vector<ValueId> changed, std::vector<ValueId> wanted,
        Options options);
  Rerun(const GraphPtr& graph, std::vector<ValueId> changed, std::vector<ValueId> wanted)
      : Rerun(graph, std::move(changed), std::move(wanted), Options()) {}

  /// `inputs` are the graph's.
  Baseline baseline(std::span<const Tensor> inputs) const;
  /// The nodes that a baseline must have, for one that several reruns share.
  const std::vector<ValueId>& kept() const { return kept_; }

  /// New values for the changed nodes. With a `part`, the first is only that part of its node.
  struct Change {
    std::vector<Tensor> values;
    Box part = {};
  };

  /// The wanted values.
  std::vector<Tensor> run(const Baseline& baseline, const Change& change) const;
  std::vector<Tensor> run(const Baseline& baseline, std::vector<Tensor> values) const {
    return run(baseline, Change{std::move(values)});
  }

  /// Runs change(0) to change(count - 1), each on a thread of its own, and calls `take` on any
  /// thread with each one's wanted values. `progress` hears on the caller's how many are done.
  /// A classifier's dense layers are run for many changes at once, as reading their weights would
  /// otherwise take most of the time.
  void run_each(const Baseline& baseline, int64_t count,
                const std::function<Change(int64_t)>& change,
                const std::function<void(int64_t, std::span<const Tensor>)>& take,
                const std::function<void(int64_t)>& progress) const;

 private:
  /// The first stale node of those dense layers, or the end.
  std::vector<ValueId>::const_iterator start_of_head() const;
  std::vector<Tensor> run_until(const Baseline& baseline, const Change& change, const Plan& plan,
                                std::span<const ValueId> wanted) const;

  GraphPtr graph_;
  std::vector<ValueId> changed_;
  std::vector<ValueId> wanted_;
  Usage usage_;
  /// The nodes between the two, ascending.
  std::vector<ValueId> stale_;
  /// What those read that is not stale, and then all else that a baseline keeps.
  std::vector<ValueId> kept_;
  std::vector<ValueId> given_;
  std::optional<Plan> first_run_;
  std::optional<Plan> later_run_;
};

}  // namespace cnnscope
