#include "features/diff/convolutions.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/shape.h"
#include "features/diff/values.h"

namespace cnnscope::diffing {
namespace {

constexpr int64_t kSampledFilters = 16;
constexpr int64_t kSampledWeights = 32;
/// Folding, quantisation and fine-tuning leave kernels more alike than this, and chance does not.
constexpr double kAlikeKernels = 0.9;
/// By how much the best likeness must beat the next to settle a match alone.
constexpr double kClearLead = 0.05;

struct Landmark {
  ValueId node;
  /// Taps, inputs and outputs.
  Shape kernel;
  /// A few weights of a few filters. Each filter's have length 1, or are all zero.
  std::vector<std::vector<double>> sample;
  /// The most convolutions on a path from it to an output.
  int height;
  int twin = -1;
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
  std::vector<int> heights(graph.size());
  std::vector<Landmark> landmarks;
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    if (is_landmark(graph, id)) {
      const KernelWeights filters(graph, id);
      Landmark& landmark = landmarks.emplace_back(
          Landmark{id, {filters.taps, filters.inputs, filters.outputs}, {}, heights[id]++});
      const int64_t count = std::min(filters.outputs, kSampledFilters);
      for (int64_t i = 0; i < count; ++i) {
        landmark.sample.push_back(sampled_filter(filters, i * filters.outputs / count));
      }
    }
    for (const ValueId input : graph[id].inputs) {
      heights[input] = std::max(heights[input], heights[id]);
    }
  }
  std::ranges::reverse(landmarks);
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

/// The one of `others` whose kernel is clearly most like this one's, or -1.
int clearly_alike(const Landmark& landmark, const std::vector<Landmark>& others) {
  int found = -1;
  double best = 0;
  double second = 0;
  for (int i = 0; i < std::ssize(others); ++i) {
    const double likeness = likeness_of(landmark, others[i]);
    second = std::max(second, std::min(best, likeness));
    if (likeness > best) found = i;
    best = std::max(best, likeness);
  }
  return best > kAlikeKernels && best - second > kClearLead ? found : -1;
}

/// Where each node stands among the convolutions that are matched so far.
struct Bearings {
  Bearings(const Graph& graph, const std::vector<Landmark>& landmarks, bool is_a)
      : unmatched_before(graph.size()), inputs_read(graph.size()) {
    std::vector<int> numbers(graph.size(), -1);
    std::vector<int> unmatched(graph.size());
    for (int i = 0; i < std::ssize(landmarks); ++i) {
      const Landmark& landmark = landmarks[i];
      if (landmark.twin >= 0) numbers[landmark.node] = is_a ? i : landmark.twin;
      unmatched[landmark.node] = landmark.twin < 0 ? 1 : 0;
    }
    stages = stages_of(graph, numbers);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      inputs_read[graph.inputs[i].view.value] = uint64_t{1} << i % 64;
    }
    for (ValueId id = 0; id < graph.size(); ++id) {
      for (const ValueId input : graph[id].inputs) {
        inputs_read[id] |= inputs_read[input];
        if (numbers[id] >= 0 || stages[input] != stages[id]) continue;
        unmatched_before[id] =
            std::max(unmatched_before[id], unmatched_before[input] + unmatched[input]);
      }
    }
  }

  std::vector<int> stages;
  std::vector<int> unmatched_before;
  std::vector<uint64_t> inputs_read;
};

}  // namespace

bool is_landmark(const Graph& graph, ValueId id) {
  const Node& node = graph[id];
  return dynamic_cast<const prim::Convolution*>(node.primitive.get()) &&
         graph[node.inputs[1]].constant && element_count(graph[node.inputs[1]].shape) > 0;
}

KernelWeights::KernelWeights(const Graph& graph, ValueId convolution)
    : parameters(
          &dynamic_cast<const prim::Convolution&>(*graph[convolution].primitive).parameters()) {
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

std::vector<int> stages_of(const Graph& graph, std::vector<int> numbers) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    for (const ValueId input : graph[id].inputs)
      numbers[id] = std::max(numbers[id], numbers[input]);
  }
  return numbers;
}

std::vector<Twins> match_convolutions(const Graph& a, const Graph& b) {
  std::vector<Landmark> ours = landmarks_of(a);
  std::vector<Landmark> theirs = landmarks_of(b);
  const auto match = [&](int i, int j) {
    ours[i].twin = j;
    theirs[j].twin = i;
  };
  for (int i = 0; i < std::ssize(ours); ++i) {
    const int j = clearly_alike(ours[i], theirs);
    if (j >= 0 && clearly_alike(theirs[j], ours) == i) match(i, j);
  }

  // The rest were changed, trained apart or are used twice. Each can only be the twin of one that
  // follows the same matched convolution.
  std::vector<Twins> twins;
  for (int i = 0; i < std::ssize(ours); ++i) {
    const Landmark& x = ours[i];
    if (x.twin < 0) {
      const Bearings here(a, ours, true);
      const Bearings there(b, theirs, false);
      int found = -1;
      double best = 0;
      for (int j = 0; j < std::ssize(theirs); ++j) {
        const Landmark& y = theirs[j];
        if (y.twin >= 0 || here.stages[x.node] != there.stages[y.node]) continue;
        const double score =
            8 * likeness_of(x, y) + 4 * (x.kernel == y.kernel) + (x.kernel[0] == y.kernel[0]) +
            2 * (without_unit_axes(a[x.node].shape) == without_unit_axes(b[y.node].shape)) +
            2 * (x.height == y.height) + (here.inputs_read[x.node] == there.inputs_read[y.node]) -
            6 * std::abs(here.unmatched_before[x.node] - there.unmatched_before[y.node]);
        if (score > best) found = j;
        best = std::max(best, score);
      }
      if (found >= 0) match(i, found);
    }
    if (x.twin >= 0) twins.push_back({x.node, theirs[x.twin].node, likeness_of(x, theirs[x.twin])});
  }
  return twins;
}

}  // namespace cnnscope::diffing
