// Says how a pair differs, where that follows a pattern that converters are known for.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "features/diff/clues.h"
#include "graph/kinds.h"
#include "graph/quantization.h"

namespace cnnscope::diffing {
namespace {

/// The node whose values `id` holds, once they are quantised. Otherwise `id`.
ValueId before_rounding(const Graph& graph, ValueId id) {
  bool rounds = false;
  ValueId source = id;
  for (; unary_function(graph[source]) || binary_op(graph[source]);
       source = graph[source].inputs[0])
    rounds = rounds || is_quantization_rounding(graph[source]);
  return rounds ? source : id;
}

/// A convolution's window, with any zero padding just before it counted in.
Window padded_window(const Graph& graph, ValueId convolution) {
  Window window = convolution_of(graph[convolution])->window;
  const Node& source = graph[before_rounding(graph, graph[convolution].inputs[0])];
  const auto* pad = padding_of(source);
  for (size_t axis = 0; pad && axis < window.size(); ++axis) {
    const int64_t added = source.shape[axis + 1] - graph[source.inputs[0]].shape[axis + 1];
    window[axis].pad_begin += pad->lattice().starts[axis + 1];
    window[axis].pad_end += added - pad->lattice().starts[axis + 1];
  }
  return window;
}

struct WindowSetting {
  const char* name;
  std::string (*along)(const WindowAxis&);

  std::string of(const Window& window) const {
    std::string text;
    for (const WindowAxis& axis : window) text += (text.empty() ? "" : "×") + along(axis);
    return text;
  }
};

constexpr WindowSetting kWindowSettings[] = {
    {"size", [](const WindowAxis& axis) { return std::to_string(axis.size); }},
    {"stride", [](const WindowAxis& axis) { return std::to_string(axis.stride); }},
    {"dilation", [](const WindowAxis& axis) { return std::to_string(axis.dilation); }},
    {"padding",
     [](const WindowAxis& axis) { return fmt::format("({}, {})", axis.pad_begin, axis.pad_end); }},
};

/// Kernels are compared by their first filters.
constexpr int64_t kMostChannels = 64;

using WeightAt = std::function<float(int64_t tap, int64_t input, int64_t output)>;

/// The share of A's first filters that is left over when each is fitted by a multiple of B's.
double kernel_misfit(const KernelWeights& a, const WeightAt& b) {
  double left_over = 0;
  double whole = 0;
  for (int64_t output = 0; output < std::min(a.outputs, kMostChannels); ++output) {
    double xx = 0;
    double xy = 0;
    double yy = 0;
    for (int64_t i = 0; i < a.taps * a.inputs; ++i) {
      const double x = a.at(i % a.taps, i / a.taps, output);
      const double y = b(i % a.taps, i / a.taps, output);
      xx += x * x;
      xy += x * y;
      yy += y * y;
    }
    left_over += yy > 0 ? xx - xy * xy / yy : 0;
    whole += xx;
  }
  return whole > 0 ? std::sqrt(std::max(left_over, 0.0) / whole) : 0;
}

std::string kernel_clue(const KernelWeights& a, const KernelWeights& b) {
  if (a.inputs != b.inputs || a.outputs != b.outputs) {
    return fmt::format("maps {} channels to {} in A, and {} to {} in B", a.inputs, a.outputs,
                       b.inputs, b.outputs);
  }
  if (a.taps != b.taps) return "";
  const auto fits = [&](const WeightAt& weight) { return kernel_misfit(a, weight) < kSameKernel; };
  const double misfit = kernel_misfit(a, [&](auto t, auto i, auto o) { return b.at(t, i, o); });
  if (!(misfit >= kSameKernel)) return "";
  if (a.window.size() == 2 && fits([&](auto t, auto i, auto o) {
        return b.at(t % a.window[1] * a.window[0] + t / a.window[1], i, o);
      })) {
    return "has its kernel's height and width transposed";
  }
  if (fits([&](auto t, auto i, auto o) { return b.at(a.taps - 1 - t, i, o); })) {
    return "has its kernel flipped";
  }
  if (a.inputs == a.outputs && fits([&](auto t, auto i, auto o) { return b.at(t, o, i); })) {
    return "has its kernel's input and output channels transposed";
  }
  if (fits([&](auto t, auto i, auto o) { return b.at(t, a.inputs - 1 - i, o); })) {
    return "reads its input channels in reverse, as BGR does RGB";
  }
  return fmt::format("has other weights: they differ by {:.2g}%", 100 * misfit);
}

/// Whether a factor and an offset for each channel explain the difference, and the factors' range.
std::string scaling_clue(const Tensor& a, const Tensor& b) {
  constexpr int64_t kFewestPositions = 8;
  const int64_t channels = a.shape().back();
  const int64_t positions = a.size() / channels;
  if (positions < kFewestPositions) return "";
  struct Moments {
    double n = 0, x = 0, d = 0, xx = 0, xd = 0, dd = 0;
  };
  std::vector<Moments> moments(channels);
  for (int64_t i = 0; i < a.size(); ++i) {
    const double x = a.data()[i];
    const double d = b.data()[i] - x;
    // What a ReLU has cut off says nothing of the factor.
    if (x == 0 || b.data()[i] == 0) continue;
    Moments& m = moments[i % channels];
    m = {m.n + 1, m.x + x, m.d + d, m.xx + x * x, m.xd + x * d, m.dd + d * d};
  }
  double whole = 0;
  double left_over = 0;
  double furthest = 0;
  for (const Moments& m : moments) {
    if (m.n < kFewestPositions) continue;
    const double spread = m.xx - m.x * m.x / m.n;
    const double together = m.xd - m.x * m.d / m.n;
    const double slope = spread > 1e-9 * m.xx ? together / spread : 0;
    whole += m.dd;
    left_over += m.dd - m.d * m.d / m.n - slope * together;
    furthest = std::max(furthest, std::abs(slope));
  }
  if (whole == 0 || left_over > 1e-3 * whole) return "";
  if (furthest < 1e-5) return "each channel is only shifted, as by another bias or mean";
  return fmt::format(
      "each channel is only scaled, by up to {:.2g}%, and shifted, as by another epsilon or other "
      "statistics in a normalisation",
      100 * furthest);
}

/// Whether maps of (batch, height, width, channels) differ only near their edges.
bool differs_only_at_border(const Tensor& a, const Tensor& b) {
  if (a.rank() != 4) return false;
  const int64_t height = a.shape()[1];
  const int64_t width = a.shape()[2];
  const int64_t margin = std::clamp<int64_t>(std::min(height, width) / 4, 1, 3);
  if (std::min(height, width) <= 2 * margin) return false;
  double inside = 0;
  double whole = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const int64_t x = i / a.shape()[3] % width;
    const int64_t y = i / a.shape()[3] / width % height;
    const double square = std::pow(a.data()[i] - b.data()[i], 2);
    whole += square;
    if (std::min({x, y, width - 1 - x, height - 1 - y}) >= margin) inside += square;
  }
  return inside < 1e-6 * whole;
}

}  // namespace

std::vector<std::string> convolution_clues(const Graph& a, const Graph& b,
                                           const ConvolutionMatch& match, const std::string& name) {
  std::vector<std::string> clues;
  const Window ours = padded_window(a, match.a);
  const Window theirs = padded_window(b, match.b);
  for (const WindowSetting& setting : kWindowSettings) {
    if (ours.size() != theirs.size() || setting.of(ours) == setting.of(theirs)) continue;
    clues.push_back(fmt::format("'{}' has {} {} in A, and {} in B", name, setting.name,
                                setting.of(ours), setting.of(theirs)));
  }
  const std::string kernel = kernel_clue({a, match.a}, {b, match.b});
  if (!kernel.empty()) clues.push_back(fmt::format("'{}' {}", name, kernel));
  return clues;
}

std::optional<RoundedKernel> rounding_of(const KernelWeights& a, const KernelWeights& b) {
  if (a.taps != b.taps || a.inputs != b.inputs || a.outputs != b.outputs) return {};
  std::vector<int64_t> levels;
  for (int64_t output = 0; output < std::min(a.outputs, kMostChannels); ++output) {
    std::vector<std::pair<float, float>> weights;
    double together = 0;
    for (int64_t i = 0; i < a.taps * a.inputs; ++i) {
      const auto [x, y] = weights.emplace_back(a.at(i % a.taps, i / a.taps, output),
                                               b.at(i % a.taps, i / a.taps, output));
      together += static_cast<double>(x) * y;
    }
    if (!std::isfinite(together)) return {};
    // Rounding keeps the weights' order, and a folded normalisation at most reverses it.
    for (auto& weight : weights) weight.second *= together < 0 ? -1 : 1;
    std::ranges::sort(weights);
    int64_t& count = levels.emplace_back(1);
    for (size_t i = 1; i < weights.size(); ++i) {
      if (weights[i].second < weights[i - 1].second) return {};
      count += weights[i].second > weights[i - 1].second ? 1 : 0;
    }
  }
  std::ranges::sort(levels);
  return RoundedKernel{kernel_misfit(a, [&](auto t, auto i, auto o) { return b.at(t, i, o); }),
                       levels[levels.size() / 2]};
}

std::vector<std::string> value_clues(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || a.size() == 0) return {};
  if (differs_only_at_border(a, b)) return {"only the border differs, as with another padding"};
  const std::string scaling = scaling_clue(a, b);
  return scaling.empty() ? std::vector<std::string>() : std::vector{scaling};
}

}  // namespace cnnscope::diffing
