#pragma once

#include <string>

#include "cnnscope/tensor.h"

// Pieces of the tables that are written for a terminal or a spreadsheet.
namespace cnnscope {

/// "56×56×64". A batch of one goes without saying.
std::string shape_cell(const Shape& shape);

/// The columns that `text` takes in a terminal, which fmt works out in order to pad it.
int shown_width(const std::string& text);

/// Breaks a line between words, and indents what it carries over.
std::string wrapped(std::string line, int width);

enum class Quoting { as_needed, always };
/// A CSV cell. A leading apostrophe keeps a spreadsheet from taking it for a formula.
std::string csv_text(std::string_view name, Quoting quoting = Quoting::as_needed);

}  // namespace cnnscope
