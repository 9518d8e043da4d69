// An evaluation and a shortcut, in words.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cnnscope/scan_result.h"
#include "core/text.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

constexpr size_t kMostMatrixColumns = 12;
constexpr size_t kMostListedMistakes = 5;

void add_matrix(const Evaluation& evaluation, std::vector<std::string>& lines) {
  constexpr size_t kLongestTitle = 12;
  TableRow titles = {"true \\ predicted"};
  std::vector<TableRow> rows;
  for (int32_t i = 0; i < std::ssize(evaluation.columns); ++i) {
    std::string name = printable(evaluation.name(evaluation.columns[i]));
    if (i < std::ssize(evaluation.sizes)) rows.push_back({name});
    if (name.size() > kLongestTitle) {
      size_t end = kLongestTitle - 1;
      while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
      name = name.substr(0, end) + "…";
    }
    titles.push_back(name);
  }
  for (TableRow& row : rows) row.resize(titles.size(), "·");
  for (const auto& [cell, count] : evaluation.confusion)
    rows[cell.first][cell.second + 1] = std::to_string(count);
  const TableLayout table(titles, rows);
  const auto add = [&](const TableRow& cells) {
    const std::string text = table.line(cells, "");
    for (const std::string_view line : words(text, '\n')) {
      if (!line.empty()) lines.push_back("    " + std::string(line));
    }
  };
  add(titles);
  std::ranges::for_each(rows, add);
}

void add_commonest(const Evaluation& evaluation, std::vector<std::string>& lines) {
  std::vector<std::pair<std::pair<int32_t, int32_t>, int64_t>> cells(evaluation.confusion.begin(),
                                                                     evaluation.confusion.end());
  std::erase_if(cells, [](const auto& cell) { return cell.first.first == cell.first.second; });
  std::ranges::stable_sort(cells, std::greater(), [](const auto& cell) { return cell.second; });
  cells.resize(std::min(cells.size(), kMostListedMistakes));
  for (const auto& [cell, count] : cells) {
    lines.push_back(fmt::format(
        "    {} taken for {}: {} of {}", evaluation.name(evaluation.columns[cell.first]),
        evaluation.name(evaluation.columns[cell.second]), count, evaluation.sizes[cell.first]));
  }
}

/// As a shell or Python reads it back.
std::string quoted_text(const std::string& text) {
  const bool for_shell = options_are_flags();
  if (for_shell && std::ranges::all_of(text, [](char letter) {
        return std::isalnum(static_cast<uint8_t>(letter)) != 0 ||
               std::string_view("_./:,-").find(letter) != std::string_view::npos;
      })) {
    return text;
  }
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' && for_shell) quoted += "'\\'";
    if (!for_shell && (letter == '\'' || letter == '\\')) quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

}  // namespace

std::string Evaluation::headline() const {
  return fmt::format("{:.1f}%, {} of {}", 100 * accuracy(), judged - std::ssize(mistakes),
                     counted(judged, "picture"));
}

std::vector<std::string> Evaluation::lines(const DataSet& data) const {
  if (judged == 0) return {};
  std::vector<std::string> text = {
      fmt::format("accuracy: {}. Folders are matched to classes {}", headline(), matching)};
  columns.size() <= kMostMatrixColumns ? add_matrix(*this, text) : add_commonest(*this, text);
  if (!mistakes.empty()) text.emplace_back("the surest mistakes:");
  for (size_t i = 0; i < std::min(mistakes.size(), kMostListedMistakes); ++i) {
    const ScanPicture& picture = data.pictures[mistakes[i]];
    text.push_back(picture.predicted < 0
                       ? fmt::format("    {}: the scores are not finite", picture.name)
                       : fmt::format("    {}: {}, {:.1f}%", picture.name, name(picture.predicted),
                                     100 * picture.probability));
  }
  return text;
}

Finding Shortcut::finding(const Evaluation& evaluation) const {
  const std::string own_name = evaluation.name(predicted);
  const std::string name =
      evaluation.names.contains(predicted) ? "'" + own_name + "'" : "class " + own_name;
  const std::string box = fmt::format("{}", fmt::join(mask, ","));
  const std::string list = fmt::format("{}", fmt::join(channels, ","));
  const bool flags = options_are_flags();
  const std::string to_mask = flags ? option("mask", box) : fmt::format("mask=({})", box);
  const std::string to_zero = flags ? option("zero", quoted_text(layer + ":" + list))
                                    : fmt::format("zero={{{}: [{}]}}", quoted_text(layer), list);
  return {
      "shortcut",
      fmt::format("a shortcut to {}: the same patch is at {}{} in {} of {} sampled pictures that "
                  "get this class, and in {} of {} others",
                  name, box,
                  sizes_differ ? fmt::format(" (where a picture is {} wide and {} high)",
                                             picture_size[1], picture_size[0])
                               : "",
                  marked, sampled, others_marked, others_sampled),
      {{layer, counted(std::ssize(channels), "channel") + " that it drives", channels}},
      {fmt::format("pasting it turns {} of {} other pictures into {}", won_by_pasting, tried, name),
       fmt::format("covering it changes {} of {} answers. Try {}", changed_by_mask, tried, to_mask),
       fmt::format("zeroing the channels changes {} of those, and {} of {} without it. Try {}",
                   changed_by_zero, others_changed_by_zero, tried, to_zero)},
      mask};
}

}  // namespace cnnscope
