#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/pt2/program.h"

// Arithmetic on sizes, as a program's nodes, formulas and guards spell it.
namespace cnnscope::pt2 {

/// Python's operator or function of this name, or SymPy's. Empty if it is not known.
std::optional<double> size_function(std::string_view name, std::span<const double> operands);

/// Why the program does not hold for inputs of these shapes. Empty if it does.
std::string broken_condition(const Program& program, std::span<const Shape> shapes);

}  // namespace cnnscope::pt2
