#include "features/explain/objective.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/least_squares.h"

namespace cnnscope {

std::pair<Objective::Score, Tensor> Objective::measure(const Tensor& values) const {
  const double picked = dot_product(seed_, seed_);
  const double value = dot_product(seed_, values) / picked;
  Score score{value, value};
  if (!output_ || !output_->has_classes() || output_->layout.channels == 1 ||
      output_->activation.kind == FinalActivation::Kind::sigmoid) {
    return {score, seed_};
  }
  const Layout& layout = output_->layout;
  const Tensor logits = layout.arranged(values);
  const Tensor chosen = layout.arranged(seed_);
  Tensor gradient = Tensor::filled(logits.shape(), 0);
  for (int64_t first = 0; first < logits.size(); first += layout.channels) {
    const std::span row = chosen.values().subspan(first, layout.channels);
    const int64_t target = std::ranges::find(row, 1) - row.begin();
    if (target == layout.channels) continue;
    std::vector<double> rivals(logits.data() + first, logits.data() + first + layout.channels);
    rivals[target] = -INFINITY;
    const double highest = std::ranges::max(rivals);
    double sum = 0;
    for (double& rival : rivals) sum += rival = std::exp(rival - highest);
    score.log_odds -= (highest + std::log(sum)) / picked;
    for (int64_t c = 0; c < layout.channels; ++c) {
      gradient.data()[first + c] = c == target ? 2 : static_cast<float>(-rivals[c] / sum);
    }
  }
  return {score, layout.stored(gradient)};
}

std::string Objective::describe(const Score& score) const {
  if (!output_ || !output_->has_classes() || output_->may_be_features)
    return fmt::format("{:.4g}", score.value);
  return fmt::format("{:.4g} ({:.2f}%)", score.value, 100 / (1 + std::exp(-score.log_odds)));
}

}  // namespace cnnscope
