#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/gradient.h"
#include "runtime/plan.h"

namespace cnnscope {

struct BackwardRequest {
  ValueId from = -1;
  ValueId to = -1;
  Rule rule = Rule::gradient;
  Usage usage = Usage::repeated;
  /// Nodes with one input each, whose primitives are applied to `from` in turn. This is how a
  /// softmax is left out from before a reshape.
  std::vector<ValueId> tail = {};

  auto operator<=>(const BackwardRequest&) const = default;
};

/// A forward plan that keeps just what the way back reads, and the plan for that way. One forward
/// run serves any number of seeds. It is immutable, and may run on several threads at once.
class BackwardPass {
 public:
  BackwardPass(const Graph& model, const BackwardRequest& request);

  /// What a forward run leaves.
  struct Trace {
    Tensor from;
    Tensor to;
    std::vector<Tensor> kept;
  };

  /// `inputs` are the graph's. Uses the caller's ThreadScope.
  Trace forward(std::span<const Tensor> inputs) const;
  /// Carries `seed`, shaped as trace.from, back to a result shaped as trace.to.
  Tensor backward(const Trace& trace, const Tensor& seed) const;

  /// Whether the way back is one linear map, whatever the input.
  bool is_linear() const { return backward_ && kept_.empty(); }

 private:
  std::vector<ValueId> kept_;
  std::optional<Plan> forward_;
  /// Absent where the result is always zero.
  std::optional<Plan> backward_;
};

}  // namespace cnnscope
