// Decoding boxes from anchors, and non-maximum suppression.

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "formats/tflite/operators.h"
#include "graph/layout.h"
#include "ops/suppression.h"

namespace cnnscope::tflite {
namespace {

/// The boxes that suppression keeps, best first, in (batch, places) filled out with zeros.
struct Kept {
  Expr candidate;
  Expr label;
  /// 1 where a place holds a box.
  Expr is_used;

  Kept(const Expr& corners, const Expr& scores, const Suppression& rules) {
    const Expr like = build::with_channels_last(corners);
    const Expr pairs = build::node_like<prim::Suppress>(
        like, {like.view.value, build::stored_plainly(scores)}, rules);
    is_used = build::above(item_at(pairs, 2, 0), -1);
    candidate = build::relu(item_at(pairs, 2, 0));
    label = item_at(pairs, 2, 1);
  }

  /// The kept rows of (batch, candidates, columns).
  Expr rows_of(const Expr& x) const { return used(build::take(x, candidate, 1, 1)); }
  Expr used(const Expr& rows) const { return build::zero_unless(rows, expand_dims(is_used, -1)); }
  Expr count() const { return reduced(ReduceOp::sum, is_used, {1}, false); }
};

/// The operator's map of options.
class DetectionOptions {
 public:
  explicit DetectionOptions(const Call& call)
      : bytes_(bytes_of(call.operation.stored->custom_options())) {
    const auto* start = reinterpret_cast<const uint8_t*>(bytes_.data());
    std::vector<uint8_t> visited;
    if (!flexbuffers::VerifyBuffer(start, bytes_.size(), &visited))
      fail<ModelError>("its options are damaged");
    map_ = flexbuffers::GetRoot(start, bytes_.size()).AsMap();
    for (size_t i = 0; i < map_.Keys().size(); ++i) {
      const std::string_view key = map_.Keys()[i].AsKey();
      // Those with an underscore are notes that TensorFlow left for the converter.
      if (key.starts_with('_') || is_one_of(key, kKnown)) continue;
      fail<Unsupported>("has the option '{}', which is not supported", key);
    }
  }

  float number(const char* key, std::optional<float> fallback = {}) const {
    const flexbuffers::Reference value = map_[key];
    if (value.IsNumeric() || value.IsBool()) return value.AsFloat();
    if (!fallback) fail<ModelError>("the option '{}' is missing", key);
    return *fallback;
  }
  int64_t count(const char* key, std::optional<float> fallback = {}) const {
    const float value = number(key, fallback);
    if (!(value >= 1 && value <= 1e6F)) fail("the option '{}' is not from 1 to a million", key);
    return static_cast<int64_t>(value);
  }

 private:
  static constexpr std::string_view kKnown =
      "max_detections max_classes_per_detection detections_per_class use_regular_nms num_classes "
      "nms_score_threshold nms_iou_threshold y_scale x_scale h_scale w_scale";

  /// A copy is aligned.
  std::string bytes_;
  flexbuffers::Map map_ = flexbuffers::Map::EmptyMap();
};

/// Anchors and encodings are (y, x, height, width), and corners (y0, x0, y1, x1).
Expr decoded_corners(const Expr& encodings, const Expr& anchors, const DetectionOptions& options) {
  const auto pair = [](const Expr& x, int64_t first) { return build::slice(x, -1, first, 2); };
  const auto scales = [&](const char* y, const char* x) {
    return build::constant(*anchors.graph,
                           Tensor({2}, std::vector{options.number(y), options.number(x)}));
  };
  const Expr centre =
      pair(encodings, 0) / scales("y_scale", "x_scale") * pair(anchors, 2) + pair(anchors, 0);
  const Expr half =
      build::unary(pair(encodings, 2) / scales("h_scale", "w_scale"), {UnaryOp::exp}) *
      (pair(anchors, 2) / 2);
  return build::concatenate(std::vector{centre - half, centre + half}, -1);
}

/// Gives boxes, classes, scores and their number. The regular way suppresses within each class. The
/// fast way suppresses across classes, by each box's best score, and lists its best few classes.
Results postprocess(Call& call) {
  const DetectionOptions options(call);
  const Expr corners = decoded_corners(call.input(0), call.input(2), options);
  const int64_t classes = options.count("num_classes");
  const Expr scores = build::slice(call.input(1), 2, call.input(1).extent(2) - classes, classes);
  const int64_t most = options.count("max_detections");
  const int64_t listed = options.count("max_classes_per_detection");
  const bool is_regular = options.number("use_regular_nms", 0) != 0;
  const Suppression rules{options.number("nms_score_threshold"),
                          options.number("nms_iou_threshold"), most,
                          is_regular ? options.count("detections_per_class", 100) : most};
  const Kept kept(corners,
                  is_regular ? scores : build::reduce(ReduceOp::maximum, scores, {2}, true), rules);
  call.graph.candidates = {corners.view, scores.view, rules.overlap, !is_regular};

  const Expr rows = kept.rows_of(scores);
  const Expr labels = is_regular
                          ? expand_dims(kept.label, -1)
                          : kept.used(build::top_k_indices(rows, std::min(listed, classes), 2));
  const auto filled_out = [&](Expr x, const Shape& shape) {
    build::Padding padding(x.rank());
    padding[is_regular ? 1 : 2].second = is_regular ? most * (listed - 1) : listed - x.extent(2);
    return build::reshape(build::pad(x, padding), shape);
  };
  const int64_t batch = corners.extent(0);
  const Expr boxes = tiled(expand_dims(kept.rows_of(corners), 2), {1, 1, labels.extent(2), 1});
  return {filled_out(boxes, {batch, -1, 4}), filled_out(labels, {batch, -1}),
          filled_out(build::take_along_axis(rows, labels, 2), {batch, -1}), kept.count()};
}

/// tf.image.non_max_suppression, for one class. Its thresholds are both the other way at equality.
template <bool kWithScores>
Results suppression(Call& call) {
  if (kWithScores && call.number(5) > 0)
    fail<Unsupported>("suppresses softly, which is not supported");
  const Expr scores = build::reshape(call.input(1), {1, -1, 1});
  const auto part = [&](int64_t first) {
    return build::slice(expand_dims(call.input(0), 0), 2, first, 2);
  };
  const std::vector corners = {build::binary(BinaryOp::minimum, part(0), part(2)),
                               build::binary(BinaryOp::maximum, part(0), part(2))};
  const Kept kept(build::concatenate(corners, 2), scores,
                  {std::nextafter(call.number(4), HUGE_VALF), std::nextafter(call.number(3), -1.F),
                   call.integer(2), call.integer(2)});
  Results results = {build::reshape(kept.candidate, {-1}), build::reshape(kept.count(), {})};
  if (kWithScores) results.insert(results.begin() + 1, build::reshape(kept.rows_of(scores), {-1}));
  return results;
}

constexpr Operator kDetectionOperators[] = {
    {"NON_MAX_SUPPRESSION_V4", suppression<false>},
    {"NON_MAX_SUPPRESSION_V5", suppression<true>},
    {"TFLite_Detection_PostProcess", postprocess},
};

}  // namespace

std::span<const Operator> detection_operators() { return kDetectionOperators; }

}  // namespace cnnscope::tflite
