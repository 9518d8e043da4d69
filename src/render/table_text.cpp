#include "render/table_text.h"

#include <fmt/ranges.h>

#include "core/text.h"

namespace cnnscope {

std::string shape_cell(const Shape& shape) {
  if (shape.empty()) return "scalar";
  const bool one = shape.size() > 1 && shape[0] == 1;
  return fmt::to_string(fmt::join(shape.begin() + (one ? 1 : 0), shape.end(), "×"));
}

int shown_width(const std::string& text) {
  const size_t room = 2 * text.size();
  return static_cast<int>(room - (fmt::formatted_size("{:{}}", text, room) - text.size()));
}

std::string wrapped(std::string line, int width) {
  std::string text;
  while (shown_width(line) > width) {
    const size_t space = line.rfind(' ', width);
    if (space == std::string::npos || space < 2) break;
    text += line.substr(0, space) + "\n";
    line.erase(0, space - 1);
    line[0] = ' ';
  }
  return text + line + "\n";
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
