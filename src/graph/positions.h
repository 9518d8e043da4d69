#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "graph/graph.h"
#include "graph/places.h"

namespace cnnscope {

/// Follows the pixels of one input through a graph, when it is first asked. Safe to share between
/// threads.
///
/// A primitive that only moves values moves their places with them. A window's result lies at its
/// middle, and what mixes an axis lies at that axis's mean, which for a whole map is no place. A
/// product of two activations takes its rows' places from one and its columns' from the other.
class Positions {
 public:
  /// `batch_axis` is -1 for an input without one.
  Positions(std::shared_ptr<const Graph> graph, ValueId input, int batch_axis, Axes spatial_axes)
      : graph_(std::move(graph)),
        input_(input),
        batch_axis_(batch_axis),
        axes_(std::move(spatial_axes)) {}

  const Graph& graph() const { return *graph_; }
  /// The input's spatial extents.
  Shape input_size() const;

  /// In the node's stored shape: none, one or, as for attention weights, its rows' and its
  /// columns'.
  std::vector<Places> of(ValueId id) const;

 private:
  /// A large reshape is put off, and is often undone, so these may have an earlier node's shape.
  using Pending = std::shared_ptr<const std::vector<Places>>;

  void follow() const;
  Pending follow(const Node& node) const;
  std::vector<Places> settled(ValueId id) const;

  std::shared_ptr<const Graph> graph_;
  ValueId input_;
  int batch_axis_;
  Axes axes_;
  mutable std::once_flag followed_;
  /// By node; null where there are none.
  mutable std::vector<Pending> places_;
};

}  // namespace cnnscope
