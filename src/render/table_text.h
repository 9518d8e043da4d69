#pragma once

#include <optional>
#include <span>
#include <string>

#include "cnnscope/tensor.h"

// Pieces of the tables that are written for a terminal or a spreadsheet.
namespace cnnscope {

/// "56×56×64". A batch of one goes without saying.
std::string shape_cell(const Shape& shape);

/// Breaks each line between words, and indents what it carries over.
std::string wrapped(std::span<const std::string> lines, int width);

using TableRow = std::vector<std::string>;

/// How a table, whose first column holds names, is laid out in a terminal.
struct TableLayout {
  /// Fits each column to its widest cell.
  TableLayout(const TableRow& titles, std::span<const TableRow> rows);

  int width() const;
  /// Names are typed into other commands, so one that is too wide gets a line to itself.
  std::string line(const TableRow& cells, std::string_view mark) const;
  /// The titles, and the rows between two rules. An arrow in the margin points at `marked`.
  std::string text(int rule_width, std::optional<size_t> marked = {}) const;

  const TableRow& titles;
  std::span<const TableRow> rows;
  std::vector<int> widths;
  /// Columns [first_number, end_number) are aligned to the right.
  size_t first_number = 1;
  size_t end_number = SIZE_MAX;
  int margin = 0;
};

enum class Quoting { as_needed, always };
/// A CSV cell. A leading apostrophe keeps a spreadsheet from taking it for a formula.
std::string csv_text(std::string_view name, Quoting quoting = Quoting::as_needed);

}  // namespace cnnscope
