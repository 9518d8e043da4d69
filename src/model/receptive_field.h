#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "cnnscope/explain.h"
#include "model/feed.h"

namespace cnnscope {

/// Follows positions back through a graph to one of its inputs. Make one and ask it many times,
/// from any thread. The feed must outlive it.
class FieldTracer {
 public:
  FieldTracer(const Feed& feed, int input);

  bool depends_on_input(ValueId value) const { return depends_[value]; }

  /// The part of the input that can change a layer's values at `at`, which has a number for each
  /// axis of its positions. A `channel` of -1 means all. It is empty where nothing in the input
  /// matters. Throws UsageError for a position outside the layer.
  Region behind(const View& layer, const Shape& at, int64_t channel = -1) const;
  /// The same for any part of a node.
  Region behind(ValueId value, const Box& box) const;

  /// Hears of each node on the way back, with all that is read of it, which it may narrow.
  /// Returns whether to go on to that node's inputs.
  using Visitor = std::function<bool(ValueId, Box&)>;
  /// The walk itself, from `box` of a node. Nothing is clipped unless the visitor does it.
  void trace(ValueId value, Box box, const Visitor& visit) const;

  ValueId input() const { return input_; }

 private:
  /// What is read of the nodes that a walk has yet to visit. Latest first, so that a node is
  /// reached only when all its readers have been.
  using Pending = std::map<ValueId, Box, std::greater<>>;
  void visit_next(Pending& pending, const Visitor& visit) const;
  Box box_of_input(Pending pending) const;

  const Feed& feed_;
  int number_;
  const Graph* graph_;
  ValueId input_;

  /// By node.
  std::vector<bool> depends_;
  std::vector<Site> sites_;
  /// Where earlier walks ended, by what they had pending on the way. Walks from neighbouring layers
  /// soon coincide, so that a field for every layer does not cost the square of the depth.
  mutable std::map<std::vector<int64_t>, Box> known_;
  mutable std::mutex known_mutex_;
};

}  // namespace cnnscope
