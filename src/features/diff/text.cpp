// A diff as a table for people.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "features/diff/figure.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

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
                                fmt::join(names, ", ")));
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
      fmt::format("  its twin in B is '{}' ({})", first.b.name, first.b.type),
      "  " + how_it_differs(first, diff.tolerance)};
  for (const auto& [party, letter] : {std::pair(&diff.a, 'A'), std::pair(&diff.b, 'B')}) {
    if (party->suspects.empty()) continue;
    lines.push_back(fmt::format(
        "  the cause may also lie in {}'s unpaired layers since the last agreeing pair: {}", letter,
        fmt::join(party->suspects, ", ")));
  }
  for (const std::string& clue : diff.clues) lines.push_back("  " + clue);
  if (first.rescaled_error) {
    lines.emplace_back(
        "rescaled: the error with B's channels scaled to fit A's. They were equalised, which the "
        "next layer undoes");
  }
  if (diff.largest_jump && diff.largest_jump != diff.first_difference) {
    const LayerPair& jump = diff.pairs[*diff.largest_jump];
    lines.push_back(fmt::format("largest jump: '{}', from {} to {}", jump.a.name,
                                error_label({jump.error_before}),
                                error_label({.error = jump.unexplained_error(),
                                             .comparable = jump.discrepancy.comparable})));
  }
  lines.push_back(outputs_line(diff));
  lines.push_back(fmt::format("{} of {} beyond the tolerance",
                              std::ranges::count(diff.pairs, false, &LayerPair::agrees),
                              counted(diff.pairs.size(), "pair")));
  return lines;
}

}  // namespace

std::string error_label(const Discrepancy& discrepancy) {
  if (!discrepancy.comparable) return "other shape";
  if (!std::isfinite(discrepancy.error)) return "not finite";
  return discrepancy.error == 0 ? "0" : fmt::format("{:.1e}", discrepancy.error);
}

DiffTable Diff::table() const {
  DiffTable table{
      {fmt::format("A: {} ({})", a.name, a.format), fmt::format("B: {} ({})", b.name, b.format)},
      {"layer in A", "output", "max |A−B|", "error", "", "layer in B"}};
  if (pairs[0].rescaled_error) table.columns.insert(table.columns.end() - 2, "rescaled");
  for (const LayerPair& pair : pairs) {
    const Discrepancy& found = pair.discrepancy;
    std::vector<std::string> row = {printable(pair.a.name), shape_cell(pair.a.shape),
                                    found.comparable ? error_label({found.largest}) : "",
                                    error_label(found)};
    if (pair.rescaled_error) row.push_back(error_label({*pair.rescaled_error}));
    row.insert(row.end(), {error_bar(pair), printable(pair.b.name)});
    table.rows.push_back(std::move(row));
  }
  list_unpaired(table.unpaired, a, 'A');
  list_unpaired(table.unpaired, b, 'B');
  table.verdict = verdict_of(*this);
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
  return fmt::format("{}\n{}{}{}{}", fmt::join(cells.heading, "\n"),
                     layout.text(std::min(layout.width(), width), first_difference),
                     wrapped(cells.unpaired, width), cells.unpaired.empty() ? "" : "\n",
                     wrapped(cells.verdict, width));
}

}  // namespace cnnscope
