// A diff as a table for people.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "features/diff/text.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

/// The JSON has the rest.
constexpr size_t kMostNames = 8;
constexpr size_t kCulpritsInVerdict = 3;

/// A cell for each power of ten, from float32's rounding up to unrelated values.
std::string error_bar(const LayerPair& pair) {
  constexpr int kCells = 7;
  const double length =
      std::clamp(kCells + std::log10(pair.unexplained_error()), 0.0, 1.0 * kCells);
  std::string bar;
  for (int64_t i = std::llround(length); i > 0; --i) bar += pair.agrees ? "░" : "█";
  return bar;
}

void list_unpaired(std::vector<std::string>& lines, const DiffParty& party, char letter) {
  std::vector<std::string> reasons;
  for (const UnpairedLayer& layer : party.unpaired) {
    if (std::ranges::count(reasons, layer.reason) == 0) reasons.push_back(layer.reason);
  }
  for (const std::string& reason : reasons) {
    std::vector<std::string> names;
    for (const UnpairedLayer& layer : party.unpaired) {
      if (layer.reason == reason) names.push_back(layer.name);
    }
    lines.push_back(fmt::format("{} unpaired in {} ({}): {}", names.size(), letter, reason,
                                first_few(names, kMostNames)));
  }
}

std::string how_it_differs(const LayerPair& pair, double tolerance) {
  const Discrepancy& found = pair.discrepancy;
  if (!found.comparable) {
    return fmt::format("its shape is {} in A, and {} in B", shape_cell(pair.a.shape),
                       shape_cell(pair.b.shape));
  }
  if (found.not_finite > 0) {
    return fmt::format("NaN or infinite on one side alone: {}", counted(found.not_finite, "value"));
  }
  return fmt::format("the error goes from {} to {}, past the tolerance of {:g}",
                     error_label({pair.error_before}), error_label(found), tolerance);
}

std::string outputs_line(const Diff& diff) {
  const LayerPair* worst = nullptr;
  for (const LayerPair& pair : diff.pairs) {
    if (pair.is_output && (!worst || pair.discrepancy.error > worst->discrepancy.error))
      worst = &pair;
  }
  if (!worst) return "outputs: not among the pairs";
  if (!std::isfinite(worst->discrepancy.error)) {
    return fmt::format("outputs: '{}' differs; {}", worst->a.name, how_it_differs(*worst, 0));
  }
  return fmt::format("outputs: {}, with an error of {} at '{}'", worst->agrees ? "agree" : "differ",
                     error_label(worst->discrepancy), worst->a.name);
}

std::vector<std::string> verdict_of_agreement(const Diff& diff) {
  const auto error = [](const LayerPair& pair) { return pair.discrepancy.error; };
  const LayerPair& worst = *std::ranges::max_element(diff.pairs, {}, error);
  const bool whole = diff.a.skipped.empty() && diff.b.skipped.empty();
  std::vector<std::string> lines = {
      fmt::format("no difference in {}{}: the largest error is {}, and the tolerance {:g}",
                  counted(diff.pairs.size(), "pair"), whole ? "" : " that can be computed",
                  error_label(worst.discrepancy), diff.tolerance)};
  if (error(worst) > diff.tolerance) {
    lines.push_back(fmt::format(
        "  '{}' is a softmax of large logits, which magnifies their rounding", worst.a.name));
  }
  for (const std::string& clue : diff.clues) lines.push_back("  " + clue);
  lines.push_back(outputs_line(diff));
  return lines;
}

std::vector<std::string> verdict_of(const Diff& diff) {
  if (!diff.first_difference) return verdict_of_agreement(diff);
  const LayerPair& first = diff.pairs[*diff.first_difference];
  std::vector<std::string> lines = {
      fmt::format("first difference: '{}' ({})", first.a.name, first.a.type),
      fmt::format("  it is paired with B's '{}' ({})", first.b.name, first.b.type),
      "  " + how_it_differs(first, diff.tolerance)};
  for (const auto& [party, letter] : {std::pair(&diff.a, 'A'), std::pair(&diff.b, 'B')}) {
    if (party->suspects.empty()) continue;
    lines.push_back(fmt::format(
        "  the cause may also lie in {}'s unpaired layers since the last agreeing pair: {}", letter,
        fmt::join(party->suspects, ", ")));
  }
  for (const std::string& clue : diff.clues) {
    if (std::ranges::count(diff.culprits, clue, &Culprit::evidence) == 0)
      lines.push_back("  " + clue);
  }
  // Where many layers differ, as in a quantised model, the first is no more to blame than the rest.
  if (diff.culprits.size() > kCulpritsInVerdict) lines.resize(1);
  if (first.rescaled_error) {
    lines.emplace_back(
        "rescaled: the error with B's channels scaled to fit A's. They were equalised, which the "
        "next layer undoes");
  }
  if (diff.culprits.empty() && diff.largest_jump && diff.largest_jump != diff.first_difference) {
    const LayerPair& jump = diff.pairs[*diff.largest_jump];
    lines.push_back(fmt::format("largest jump: '{}', from {} to {}", jump.a.name,
                                error_label({jump.error_before}),
                                error_label({.error = jump.unexplained_error(),
                                             .comparable = jump.discrepancy.comparable})));
  }
  lines.push_back(fmt::format("{}; {} of {} beyond the tolerance", outputs_line(diff),
                              std::ranges::count(diff.pairs, false, &LayerPair::agrees),
                              counted(diff.pairs.size(), "pair")));
  return lines;
}

std::vector<std::string> verdict_of_trials(const Diff& diff) {
  std::vector<std::string> lines;
  if (diff.agreement) {
    lines.push_back("answers: " + agreement_label(*diff.agreement));
    std::vector<std::string> names = diff.agreement->differing;
    for (std::string& name : names) name = std::filesystem::path(name).filename().string();
    if (!names.empty()) lines.back() += "; they differ most on " + first_few(names, 3);
  }
  if (diff.culprits.empty()) return lines;
  const bool is_sample = diff.agreement && diff.trial_inputs < diff.agreement->inputs;
  lines.push_back(
      fmt::format("largest effects on the output, with one layer alone taken from B{}:",
                  is_sample ? fmt::format(", on {} of the inputs", diff.trial_inputs) : ""));
  for (size_t i = 0; i < std::min(diff.culprits.size(), kCulpritsInVerdict); ++i) {
    const Culprit& culprit = diff.culprits[i];
    lines.push_back(fmt::format("  {:>6}  '{}' ({})", percent_label(culprit.effect),
                                culprit.layer.name, culprit.layer.type));
    if (culprit.kernels.size() > 1) {
      lines.back() += ", together with " +
                      first_few(std::span(culprit.kernels).first(culprit.kernels.size() - 1), 3);
    }
    if (!culprit.cause.empty()) lines.push_back("          " + cause_label(culprit));
  }
  const auto changed = std::ranges::count(diff.culprits, kChangedLayer, &Culprit::cause);
  if (changed > 3 && 3 * changed > std::ssize(diff.culprits)) {
    lines.emplace_back(
        "  many layers are changed by more than rounding, as by training. They may make up for "
        "each other, so B can do better than these effects suggest");
  }
  return lines;
}

}  // namespace

std::string error_label(const Discrepancy& discrepancy) {
  if (!discrepancy.comparable) return "other shape";
  if (!std::isfinite(discrepancy.error)) return "not finite";
  return discrepancy.error == 0 ? "0" : fmt::format("{:.1e}", discrepancy.error);
}

std::string percent_label(double share) {
  return fmt::format(fmt::runtime(share < 0.0995 ? "{:.2g}%" : "{:.0f}%"), 100 * share);
}

std::string cause_label(const Culprit& culprit) {
  return culprit.cause == kChangedLayer ? culprit.evidence
                                        : culprit.cause + ": " + culprit.evidence;
}

std::string agreement_label(const Agreement& agreement) {
  const std::string inputs = counted(agreement.inputs, "input");
  // Rounded down, so that 100% means all.
  const std::string share = fmt::format("{:g}%", std::floor(1000 * agreement.share + 1e-9) / 10);
  if (agreement.task == "classes") {
    if (agreement.inputs == 1) return agreement.share == 1 ? "the same class" : "another class";
    return fmt::format("the same class for {} of {} ({})",
                       std::llround(agreement.share * agreement.inputs), inputs, share);
  }
  if (agreement.task == "mask")
    return fmt::format("the same class at {} of the positions in {}", share, inputs);
  if (agreement.task != "boxes")
    return fmt::format("the values differ by {} on {}", percent_label(1 - agreement.share), inputs);
  if (agreement.boxes == 0) return "neither finds a box in " + inputs;
  return fmt::format("{} of the boxes in {} are found by both", share, inputs);
}

DiffTable Diff::table() const {
  DiffTable table{
      {fmt::format("A: {} ({})", a.name, a.format), fmt::format("B: {} ({})", b.name, b.format)},
      {"layer in A", "output", "max |A−B|", "error", "", "layer in B"}};
  if (pairs[0].rescaled_error) table.columns.insert(table.columns.end() - 2, "rescaled");
  std::vector<std::string> effects(pairs.size());
  for (const Culprit& culprit : culprits) effects[culprit.pair] = percent_label(culprit.effect);
  if (!culprits.empty()) table.columns.insert(table.columns.begin() + 2, "effect");
  for (const LayerPair& pair : pairs) {
    const Discrepancy& found = pair.discrepancy;
    std::vector<std::string> row = {printable(pair.a.name), shape_cell(pair.a.shape),
                                    found.comparable ? error_label({found.largest}) : "",
                                    error_label(found)};
    if (!culprits.empty()) row.insert(row.begin() + 2, effects[table.rows.size()]);
    if (pair.rescaled_error) row.push_back(error_label({*pair.rescaled_error}));
    row.insert(row.end(), {error_bar(pair), printable(pair.b.name)});
    table.rows.push_back(std::move(row));
  }
  list_unpaired(table.unpaired, a, 'A');
  list_unpaired(table.unpaired, b, 'B');
  table.verdict = verdict_of_trials(*this);
  std::vector<std::string> of_pairs = verdict_of(*this);
  if (!picture.empty()) {
    table.verdict.push_back(fmt::format("on {}, where the outputs differ most:", picture));
    for (std::string& line : of_pairs) line.insert(0, "  ");
  }
  table.verdict.insert(table.verdict.end(), of_pairs.begin(), of_pairs.end());
  for (auto* lines : {&table.heading, &table.unpaired, &table.verdict}) {
    for (std::string& line : *lines) line = printable(line);
  }
  return table;
}

std::string Diff::text(int width) const {
  const DiffTable cells = table();
  TableLayout layout(cells.columns, cells.rows);
  layout.end_number = cells.columns.size() - 2;
  layout.margin = 2;
  layout.widths[0] = std::min(layout.widths[0], width / 2);
  const std::optional<size_t> marked = culprits.empty() ? first_difference : culprits[0].pair;
  return fmt::format("{}\n{}\n{}{}", wrapped(cells.verdict, width), fmt::join(cells.heading, "\n"),
                     layout.text(std::min(layout.width(), width), marked),
                     wrapped(cells.unpaired, width));
}

}  // namespace cnnscope
