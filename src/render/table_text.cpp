#include "render/table_text.h"

#include <fmt/ranges.h>

#include <numeric>

#include "core/text.h"

namespace cnnscope {
namespace {

constexpr int kColumnGap = 2;

/// The columns that `text` takes in a terminal, which fmt works out in order to pad it.
int shown_width(std::string_view text) {
  const size_t room = 2 * text.size();
  return static_cast<int>(room - (fmt::formatted_size("{:{}}", text, room) - text.size()));
}

}  // namespace

std::string shape_cell(const Shape& shape) {
  if (shape.empty()) return "scalar";
  const bool one = shape.size() > 1 && shape[0] == 1;
  return fmt::to_string(fmt::join(shape.begin() + (one ? 1 : 0), shape.end(), "×"));
}

std::string wrapped(std::span<const std::string> lines, int width) {
  std::string text;
  for (std::string line : lines) {
    // A character takes at most four bytes, so the rest of a long line need not be measured.
    const auto overflows = [&](std::string_view rest) {
      return std::ssize(rest) > 4L * width || shown_width(rest) > width;
    };
    std::string_view rest = line;
    while (overflows(rest)) {
      const size_t space = rest.rfind(' ', width);
      if (space == std::string::npos || space < 2) break;
      text += fmt::format("{}\n", rest.substr(0, space));
      rest.remove_prefix(space - 1);
      line[line.size() - rest.size()] = ' ';
    }
    text += fmt::format("{}\n", rest);
  }
  return text;
}

TableLayout::TableLayout(const TableRow& titles, std::span<const TableRow> rows)
    : titles(titles), rows(rows) {
  for (size_t i = 0; i < titles.size(); ++i) {
    widths.push_back(shown_width(titles[i]));
    for (const TableRow& row : rows) widths[i] = std::max(widths[i], shown_width(row[i]));
  }
}

int TableLayout::width() const {
  return std::reduce(widths.begin(), widths.end(),
                     margin + kColumnGap * (static_cast<int>(widths.size()) - 1));
}

std::string TableLayout::line(const TableRow& cells, std::string_view mark) const {
  std::string text = fmt::format("{:{}}{:{}}", mark, margin, cells[0], widths[0]);
  if (shown_width(cells[0]) > widths[0]) text += fmt::format("\n{:{}}", "", margin + widths[0]);
  for (size_t i = 1; i < cells.size(); ++i) {
    text.append(kColumnGap, ' ');
    text += i >= first_number && i < end_number ? fmt::format("{:>{}}", cells[i], widths[i])
                                                : fmt::format("{:{}}", cells[i], widths[i]);
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text + "\n";
}

std::string TableLayout::text(int rule_width, std::optional<size_t> marked) const {
  const std::string rule = fmt::format("{:─<{}}\n", "", rule_width);
  std::string text = "\n" + line(titles, "") + rule;
  for (size_t i = 0; i < rows.size(); ++i) text += line(rows[i], marked == i ? "▶" : "");
  return text + rule;
}

std::string csv_text(std::string_view name, Quoting quoting) {
  const std::string text = printable(name);
  const size_t start = text.find_first_not_of(' ');
  const bool is_formula = start != std::string::npos && text.find_first_of("=+-@") == start;
  if (quoting == Quoting::as_needed && !is_formula &&
      text.find_first_of(",;\"") == std::string::npos)
    return text;
  std::string quoted = is_formula ? "\"'" : "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace cnnscope
