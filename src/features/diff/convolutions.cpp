#include "features/diff/convolutions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "core/shape.h"
#include "features/diff/values.h"
#include "graph/kinds.h"

namespace cnnscope::diffing {
namespace {

constexpr int64_t kSampledFilters = 16;
constexpr int64_t kSampledWeights = 32;
/// By how much the best likeness must beat the next to settle a match alone. Copies of one
/// kernel differ by less.
constexpr double kClearLead = 0.05;

struct Landmark {
  ValueId node;
  /// Taps, inputs and outputs.
  Shape kernel;
  /// A few weights of a few filters. Each filter's have length 1, or are all zero.
  std::vector<std::vector<double>> sample;
  /// The other model's landmark whose kernel is most like this one's, and the two best likenesses.
  int closest = -1;
  double best = 0;
  double second = 0;

  void consider(int other, double likeness) {
    second = std::max(second, std::min(best, likeness));
    if (likeness > best) closest = other;
    best = std::max(best, likeness);
  }
  int clearly_closest() const {
    return best > kAlikeKernels && best - second > kClearLead ? closest : -1;
  }
};

std::vector<double> sampled_filter(const KernelWeights& filters, int64_t output) {
  const int64_t count = std::min(filters.taps * filters.inputs, kSampledWeights);
  std::vector<double> weights;
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = i * filters.taps * filters.inputs / count;
    weights.push_back(filters.at(place / filters.inputs, place % filters.inputs, output));
    squares += weights.back() * weights.back();
  }
  for (double& weight : weights) weight = std::isnormal(squares) ? weight / std::sqrt(squares) : 0;
  return weights;
}

std::vector<Landmark> landmarks_of(const Graph& graph) {
  std::vector<Landmark> landmarks;
  for (const ValueId id : convolutions_in(graph)) {
    const KernelWeights filters(graph, id);
    Landmark& landmark =
        landmarks.emplace_back(Landmark{id, {filters.taps, filters.inputs, filters.outputs}});
    const int64_t count = std::min(filters.outputs, kSampledFilters);
    for (int64_t i = 0; i < count; ++i) {
      landmark.sample.push_back(sampled_filter(filters, i * filters.outputs / count));
    }
  }
  return landmarks;
}

/// The mean cosine between filters, whatever their signs.
double likeness_of(const Landmark& a, const Landmark& b) {
  if (a.kernel != b.kernel) return 0;
  double total = 0;
  int counted = 0;
  for (size_t filter = 0; filter < a.sample.size(); ++filter) {
    double cosine = 0;
    for (size_t i = 0; i < a.sample[filter].size(); ++i) {
      cosine += a.sample[filter][i] * b.sample[filter][i];
    }
    total += std::abs(cosine);
    counted += cosine != 0 ? 1 : 0;
  }
  return counted > 0 ? total / counted : 0;
}

std::vector<Keys> kernel_shapes(const std::vector<Landmark>& landmarks) {
  std::vector<Keys> keys;
  keys.reserve(landmarks.size());
  for (const Landmark& landmark : landmarks)
    keys.push_back({std::hash<std::string>()(to_string(landmark.kernel))});
  return keys;
}

bool is_landmark(const Graph& graph, ValueId id) {
  return has_weight_kernel(graph, id) && element_count(graph[graph[id].inputs[1]].shape) > 0;
}

/// Where each node stands among the convolutions that are matched so far. A place is worked out
/// when it is asked for, as a match moves every node after it.
class Stages {
 public:
  /// The number of the last match that a node depends on, and the most unmatched ones since.
  using Place = std::pair<int, int>;

  explicit Stages(const Graph& graph) : graph_(graph), numbers_(graph.size(), -1) {}

  void match(ValueId node, int number) {
    numbers_[node] = number;
    known_.resize(std::min<size_t>(known_.size(), node));
  }

  Place of(ValueId node) {
    for (auto id = static_cast<ValueId>(known_.size()); id <= node; ++id) {
      Place place = {numbers_[id], 0};
      for (const ValueId input : graph_[id].inputs) place = std::max(place, known_[input]);
      if (numbers_[id] < 0 && is_landmark(graph_, id)) ++place.second;
      known_.push_back(place);
    }
    return known_[node];
  }

 private:
  const Graph& graph_;
  std::vector<int> numbers_;
  std::vector<Place> known_;
};

}  // namespace

std::vector<ValueId> convolutions_in(const Graph& graph) {
  std::vector<ValueId> found;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (is_landmark(graph, id)) found.push_back(id);
  }
  return found;
}

KernelWeights::KernelWeights(const Graph& graph, ValueId convolution) {
  const auto* parameters = convolution_of(graph[convolution]);
  const Node& kernel = graph[graph[convolution].inputs[1]];
  bytes_ = kernel.constant->bytes();
  Axes order = parameters->kernel_order;
  if (parameters->transposed) std::swap(order.end()[-1], order.end()[-2]);
  const Shape shape = permuted(kernel.shape, order);
  const Shape strides = permuted(strides_of(kernel.shape), order);
  window.assign(shape.begin(), shape.end() - 2);
  window_strides_.assign(strides.begin(), strides.end() - 2);
  taps = element_count(window);
  inputs = shape.end()[-2];
  outputs = shape.back();
  input_stride_ = strides.end()[-2];
  output_stride_ = strides.back();
}

float KernelWeights::at(int64_t tap, int64_t input, int64_t output) const {
  const int64_t offset =
      offset_of(tap, window, window_strides_) + input * input_stride_ + output * output_stride_;
  float weight = 0;
  std::memcpy(&weight, bytes_ + offset * sizeof(float), sizeof(float));
  return weight;
}

std::vector<ConvolutionMatch> match_convolutions(const Graph& a, const Graph& b,
                                                 const std::vector<Candidate>& chosen) {
  std::vector<Landmark> ours = landmarks_of(a);
  std::vector<Landmark> theirs = landmarks_of(b);
  for (const auto& [i, j] : candidates_by_key(kernel_shapes(ours), kernel_shapes(theirs))) {
    const double likeness = likeness_of(ours[i], theirs[j]);
    ours[i].consider(j, likeness);
    theirs[j].consider(i, likeness);
  }
  Stages in_a(a);
  Stages in_b(b);
  std::vector<int> twins(ours.size(), -1);
  std::set<int> unmatched;
  const auto match = [&](int i, int j) {
    twins[i] = j;
    unmatched.erase(j);
    in_a.match(ours[i].node, i);
    in_b.match(theirs[j].node, i);
  };
  for (int j = 0; j < std::ssize(theirs); ++j) unmatched.insert(j);
  for (const auto& [layer_a, layer_b] : chosen) {
    const auto x =
        std::ranges::find(ours, kernel_user(a, a.layers[layer_a]).value_or(-1), &Landmark::node);
    const auto y =
        std::ranges::find(theirs, kernel_user(b, b.layers[layer_b]).value_or(-1), &Landmark::node);
    if (x != ours.end() && y != theirs.end())
      match(static_cast<int>(x - ours.begin()), static_cast<int>(y - theirs.begin()));
  }
  for (int j = 0; j < std::ssize(theirs); ++j) {
    const int i = theirs[j].clearly_closest();
    if (i >= 0 && ours[i].clearly_closest() == j && twins[i] < 0 && unmatched.contains(j))
      match(i, j);
  }

  // The rest were changed, trained apart or are used twice. Each can only be the twin of one that
  // follows the same matched convolution.
  const auto match_by_place = [&](int i) {
    const Landmark& x = ours[i];
    const auto [stage, depth] = in_a.of(x.node);
    int found = -1;
    double best = 0;
    auto next = unmatched.upper_bound(stage < 0 ? -1 : twins[stage]);
    for (int tried = 0; tried < kSearchRadius && next != unmatched.end(); ++tried, ++next) {
      const Landmark& y = theirs[*next];
      const auto [its_stage, its_depth] = in_b.of(y.node);
      if (stage != its_stage) continue;
      // The same place is enough. Equal shapes outweigh one skipped convolution, like weights two.
      const double kernel =
          8 * likeness_of(x, y) + 4 * (x.kernel == y.kernel) + (x.kernel[0] == y.kernel[0]);
      const bool same_output =
          without_unit_axes(a[x.node].shape) == without_unit_axes(b[y.node].shape);
      const double score = 1 + kernel + 2 * same_output - 6 * std::abs(depth - its_depth);
      if (score > best) found = *next;
      best = std::max(best, score);
    }
    if (found >= 0) match(i, found);
  };
  std::vector<ConvolutionMatch> matches;
  for (int i = 0; i < std::ssize(ours); ++i) {
    if (twins[i] < 0) match_by_place(i);
    if (twins[i] < 0) continue;
    matches.push_back(
        {ours[i].node, theirs[twins[i]].node, likeness_of(ours[i], theirs[twins[i]])});
  }
  return matches;
}

}  // namespace cnnscope::diffing
