#pragma once

#include <memory>
#include <optional>

#include "cnnscope/explain.h"
#include "cnnscope/summary.h"
#include "model/feed.h"

namespace cnnscope {

/// Carries single units of one layer back to a picture input. Where the layer sees only a small
/// part of the picture through plain windows, it runs on a crop, which gives the same result.
class UnitProjector {
 public:
  UnitProjector(const Feed& feed, const View& layer, const ReceptiveField& field, Rule rule);

  /// The part of the picture that the projection of a unit at this position needs.
  Region crop_for(const Shape& at) const;
  /// Both `crop` and the result are (height, width, channels) pixels of crop_for(at).
  Tensor project(Tensor crop, int64_t channel, Shape at) const;
  /// Of the way back.
  int64_t multiply_adds() const { return multiply_adds_; }

 private:
  /// Returns whether all that leads to the layer also works on an input of this shape.
  bool copy_path(const Graph& model, ValueId input, const View& layer, const Shape& shape);

  /// For a crop.
  InputFeed feed_;
  std::shared_ptr<Graph> graph_;
  ValueId input_ = -1;
  View layer_;
  ReceptiveField field_;
  Shape picture_size_;
  Shape crop_size_;
  /// The layer's, for a crop.
  Layout layout_;
  /// Absent where the result is always zero.
  std::optional<Plan> plan_;
  int64_t multiply_adds_ = 0;
};

}  // namespace cnnscope
