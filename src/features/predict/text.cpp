// An answer in words.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "cnnscope/predict.h"
#include "core/text.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

constexpr int64_t kMostValuesInText = 32;

template <class Named>
std::string numbered_name(const Named& each) {
  return each.name() + (each.label.empty() ? "" : fmt::format(" (class {})", each.index));
}

std::string values_in_words(const Tensor& values) {
  if (values.size() <= kMostValuesInText)
    return fmt::format("{:.5g}", fmt::join(values.values(), ", "));
  const auto [lowest, highest] = finite_range(values);
  return fmt::format("{} from {:.4g} to {:.4g}", to_string(values.shape()), lowest, highest);
}

template <class List, class Words>
std::string first_of(const List& list, const Words& in_words) {
  std::vector<std::string> all;
  all.reserve(list.size());
  for (const auto& each : list) all.push_back(in_words(each));
  return all.empty() ? "nothing found" : first_few(all, 4);
}

}  // namespace

std::vector<std::string> describe(const Answer& answer) {
  std::vector<std::string> lines;
  if (answer.task == "boxes") {
    const std::vector<Detection>& found = answer.has_undecoded_boxes ? answer.places : answer.boxes;
    lines.emplace_back(found.empty()                ? "nothing found"
                       : answer.has_undecoded_boxes ? "scores, and where they are as x, y:"
                                                    : "boxes, as x0, y0, x1, y1:");
    for (const Detection& each : found) {
      const std::span corners(each.box.data(), answer.has_undecoded_boxes ? 2 : 4);
      lines.push_back(fmt::format("{:4}  {:.2f}  {}: {:.0f}", &each - found.data(), each.score,
                                  numbered_name(each), fmt::join(corners, ", ")));
    }
  }
  if (answer.mask) lines.emplace_back("mask, by each class's share:");
  for (const ClassArea& area : answer.areas)
    lines.push_back(fmt::format("{:7.1f}%  {}", 100 * area.share, numbered_name(area)));
  for (const OutputValues& output : answer.values) {
    lines.push_back(
        fmt::format("values of '{}': {}", output.layer, values_in_words(output.values)));
  }
  if (answer.task == "embedding") lines.emplace_back("This is an embedding, so it has no classes.");
  if (answer.task == "picture") lines.emplace_back("This is a picture.");
  for (const Predictions& output : answer.classes) {
    lines.push_back(fmt::format("predictions of '{}'{}{}:", output.layer,
                                output.from_logits ? ", read as logits" : "",
                                output.guessed ? ", which is only a guess" : ""));
    for (const Prediction& each : output.top)
      lines.push_back(fmt::format("{:7.1f}%  {}", 100 * each.probability, numbered_name(each)));
  }
  return lines;
}

std::vector<std::string> Predicted::lines() const {
  if (!before) return describe(answer);
  std::vector<std::string> all;
  for (const Answer* each : {&*before, &answer}) {
    all.emplace_back(each == &answer ? "after the change:" : "before the change:");
    for (const std::string& line : describe(*each)) all.push_back("  " + line);
  }
  return all;
}

std::string Predicted::brief() const {
  return (before ? cnnscope::brief(*before) + " → " : "") + cnnscope::brief(answer);
}

std::string brief(const Answer& answer) {
  if (answer.task == "boxes") {
    return first_of(
        answer.has_undecoded_boxes ? answer.places : answer.boxes,
        [](const Detection& each) { return fmt::format("{} {:.2f}", each.name(), each.score); });
  }
  if (answer.task == "mask") {
    return first_of(answer.areas, [](const ClassArea& each) {
      return fmt::format("{} {:.0f}%", each.name(), 100 * each.share);
    });
  }
  std::vector<std::string> parts;
  if (answer.task != "classes" && !answer.values.empty())
    parts.push_back(fmt::format("{}: {}", answer.task, values_in_words(answer.values[0].values)));
  for (const Predictions& output : answer.classes) {
    parts.push_back(fmt::format("{}{} ({:.1f}%)", output.guessed ? "perhaps " : "",
                                output.top[0].name(), 100 * output.top[0].probability));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace cnnscope
