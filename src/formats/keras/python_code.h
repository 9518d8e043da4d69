#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace cnnscope::keras {

/// A function's argument, a number, or an operation on two earlier terms.
struct Term {
  enum class Kind { argument, number, add, subtract, multiply, divide, floor_divide, mod, power };

  Kind kind = Kind::argument;
  double number = 0;
  size_t left = 0;
  size_t right = 0;

  bool operator==(const Term&) const = default;
};

/// The first term is the argument, and the last is the result.
using Arithmetic = std::vector<Term>;

/// Reads a marshalled code object of Python 3.5 to 3.13, in base 64 or with a character for each
/// byte, as data. Gives nothing unless it is plain arithmetic on one argument and numbers.
std::optional<Arithmetic> read_arithmetic(std::string_view text);

}  // namespace cnnscope::keras
