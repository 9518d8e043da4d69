#include "ops/suppression.h"

#include <algorithm>
#include <tuple>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope {
namespace {

struct Survivor {
  int64_t candidate;
  int64_t label;
  float score;
};

float intersection_over_union(const float* a, const float* b) {
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto shared = [&](int axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.F);
  };
  const float intersection = shared(0) * shared(1);
  return intersection > 0 ? intersection / (area(a) + area(b) - intersection) : 0;
}

std::vector<Survivor> suppress(std::span<const float> corners, std::span<const float> scores,
                               const Suppression& rules) {
  const int64_t classes = std::ssize(scores) / std::max<int64_t>(std::ssize(corners) / 4, 1);
  std::vector<Survivor> waiting;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] >= rules.least_score) waiting.push_back({i / classes, i % classes, scores[i]});
  }
  // Only the best few are looked at, so a heap is quicker than sorting all.
  const auto is_worse = [](const Survivor& a, const Survivor& b) {
    return std::tie(a.score, b.label, b.candidate) < std::tie(b.score, a.label, a.candidate);
  };
  std::make_heap(waiting.begin(), waiting.end(), is_worse);
  std::vector<Survivor> kept;
  std::vector<std::vector<const float*>> by_class(classes);
  for (; !waiting.empty() && std::ssize(kept) < rules.most; waiting.pop_back()) {
    std::pop_heap(waiting.begin(), waiting.end(), is_worse);
    const float* box = &corners[4 * waiting.back().candidate];
    std::vector<const float*>& rivals = by_class[waiting.back().label];
    const auto hides = [&](const float* rival) {
      return intersection_over_union(rival, box) > rules.overlap;
    };
    if (std::ssize(rivals) >= rules.most_per_class || std::ranges::any_of(rivals, hides)) continue;
    rivals.push_back(box);
    kept.push_back(waiting.back());
    InterruptScope::poll();
  }
  return kept;
}

}  // namespace

namespace prim {

Shape Suppress::output_shape(std::span<const Shape> inputs) const {
  const Shape& scores = inputs[1];
  if (scores.size() != 3 || inputs[0] != Shape{scores[0], scores[1], 4}) {
    fail("boxes of shape {} do not suit scores of shape {}", to_string(inputs[0]),
         to_string(scores));
  }
  if (scores[1] > limits::kSpatialExtent)
    fail<LimitError>("it is past the limit of {} boxes", limits::kSpatialExtent);
  return {scores[0], rules_.most, 2};
}

Kernel Suppress::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](std::span<const Tensor> inputs, auto, Tensor& out) {
    float* next = out.data();
    for (int64_t item = 0, batch = out.shape()[0]; item < batch; ++item) {
      const auto part = [&](const Tensor& x) {
        return x.values().subspan(item * (x.size() / batch), x.size() / batch);
      };
      std::vector<Survivor> kept = suppress(part(inputs[0]), part(inputs[1]), rules_);
      kept.resize(rules_.most, {-1, 0, 0});
      for (const Survivor& box : kept) {
        *next++ = static_cast<float>(box.candidate);
        *next++ = static_cast<float>(box.label);
      }
    }
  };
}

std::optional<ValueId> Suppress::gradient(Backward&, int) const { return {}; }

Box Suppress::reads(const Site&, int, const Box& box) const {
  return {box[0], Interval::all(), Interval::all()};
}

}  // namespace prim
}  // namespace cnnscope
