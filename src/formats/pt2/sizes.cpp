#include "formats/pt2/sizes.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/text.h"
#include "formats/layer_list.h"

namespace cnnscope::pt2 {
namespace {

constexpr std::pair<std::string_view, double (*)(double)> kOfOneSize[] = {
    {"Integer pos float sym_float", [](double a) { return a; }},
    {"neg", [](double a) { return -a; }},
    {"abs", [](double a) { return std::abs(a); }},
    {"not not_ sym_not", [](double a) { return a == 0 ? 1.0 : 0.0; }},
    {"int trunc sym_int", [](double a) { return std::trunc(a); }},
    {"floor", [](double a) { return std::floor(a); }},
    {"ceil", [](double a) { return std::ceil(a); }},
    {"round", [](double a) { return std::nearbyint(a); }},
    {"sqrt sym_sqrt _sym_sqrt", [](double a) { return std::sqrt(a); }},
};

/// More than two operands are taken from the left.
constexpr std::pair<std::string_view, double (*)(double, double)> kOfTwoSizes[] = {
    {"+ add Add", [](double a, double b) { return a + b; }},
    {"- sub", [](double a, double b) { return a - b; }},
    {"* mul Mul", [](double a, double b) { return a * b; }},
    {"/ truediv", [](double a, double b) { return a / b; }},
    {"// floordiv FloorDiv", [](double a, double b) { return std::floor(a / b); }},
    {"% mod Mod PythonMod", [](double a, double b) { return a - b * std::floor(a / b); }},
    {"** pow Pow", [](double a, double b) { return std::pow(a, b); }},
    {"max sym_max Max or or_", [](double a, double b) { return std::max(a, b); }},
    {"min sym_min Min and and_", [](double a, double b) { return std::min(a, b); }},
    {"== eq", [](double a, double b) -> double { return a == b; }},
    {"!= ne", [](double a, double b) -> double { return a != b; }},
    {"< lt", [](double a, double b) -> double { return a < b; }},
    {"<= le", [](double a, double b) -> double { return a <= b; }},
    {"> gt", [](double a, double b) -> double { return a > b; }},
    {">= ge", [](double a, double b) -> double { return a >= b; }},
};

/// Reads one of Python's expressions and gives its value. Throws Unsupported for what it cannot.
class Formula {
 public:
  /// Gives the value of a symbol, with an axis of -1, or an input's extent along an axis.
  using Lookup = std::function<double(const std::string& name, int64_t axis)>;

  static double value(std::string_view text, Lookup lookup) {
    Formula formula{text, std::move(lookup)};
    const double result = formula.level(0);
    if (!formula.rest_.empty()) formula.give_up();
    return result;
  }

 private:
  Formula(std::string_view text, Lookup lookup) : rest_(text), lookup_(std::move(lookup)) {}

  [[noreturn]] void give_up() const { throw Unsupported(std::string(rest_)); }

  bool take(std::string_view word) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string until(char end) {
    const size_t at = rest_.find(end);
    if (at == rest_.npos) give_up();
    std::string text(rest_.substr(0, at));
    rest_.remove_prefix(at + 1);
    return text;
  }

  double applied(std::string_view name, const std::vector<double>& operands) const {
    const std::optional<double> result = size_function(name, operands);
    if (!result) give_up();
    return *result;
  }

  double level(size_t index) {
    // From the loosest to the tightest. An operator comes before any that starts it.
    constexpr std::string_view kLevels[] = {"or",  "and",      "== != <= >= < >",
                                            "+ -", "// * / %", "**"};
    constexpr size_t kComparisons = 2;
    if (index == std::size(kLevels)) return atom();
    if (++depth_ > 8 * limits::kModelNesting) give_up();
    const std::vector<std::string_view> signs = words(kLevels[index]);
    const bool negates = index == kComparisons && take("not ");
    double left = level(index + 1);
    std::optional<double> chain;  // of comparisons, as in 2 <= n <= 8
    for (auto sign = signs.begin(); sign != signs.end();) {
      if (!take(*sign++)) continue;
      const double right = level(index + 1);
      const double result = applied(sign[-1], {left, right});
      if (index == kComparisons) chain = std::min(chain.value_or(1), result);
      left = index == kComparisons ? right : result;
      sign = signs.begin();
    }
    --depth_;
    return negates ? applied("not", {chain.value_or(left)}) : chain.value_or(left);
  }

  double atom() {
    if (take("-")) return -level(5);
    if (take("(")) {
      const double inner = level(0);
      if (!take(")")) give_up();
      return inner;
    }
    if (take("Symbol('")) {
      const std::string name = until('\'');
      until(')');
      return lookup_(name, -1);
    }
    if (rest_.starts_with("L[")) return extent();
    double number = 0;
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0]))) {
      rest_.remove_prefix(std::from_chars(rest_.begin(), rest_.end(), number).ptr - rest_.begin());
      return number;
    }
    const std::string name = until('(');
    std::vector<double> operands = {level(0)};
    while (take(",")) operands.push_back(level(0));
    if (!take(")")) give_up();
    return applied(name.substr(name.rfind('.') + 1), operands);
  }

  /// L['images'][0].size()[2] is an extent of the input "images_0".
  double extent() {
    take("L");
    std::string name;
    while (take("[")) name += (name.empty() ? "" : "_") + until(']');
    std::erase(name, '\'');
    if (!take(".size()[")) give_up();
    return lookup_(name, whole_number(atof(until(']').c_str())));
  }

  std::string_view rest_;
  Lookup lookup_;
  int depth_ = 0;
};

/// Throws Error unless each symbol comes to one whole number within its range. An extent is a
/// symbol, or a multiple of one plus a constant.
void check_symbols(const Program& program, std::span<const Shape> shapes) {
  std::map<std::string, double> symbols;
  for (const OpenExtent& open : program.open_extents) {
    std::string symbol;
    const auto at = [&](double value) {
      return Formula::value(open.formula, [&](const std::string& name, int64_t) {
        symbol = name;
        return value;
      });
    };
    const auto extent = static_cast<double>(shapes[open.input][open.axis]);
    const double value = (extent - at(0)) / (at(1) - at(0));
    const auto range = program.ranges.find(symbol);
    // PyTorch states a least of 2 for every symbol, and takes 1 all the same.
    const bool is_outside =
        range != program.ranges.end() &&
        (std::max(value, 2.0) < range->second.first || value > range->second.second);
    if (value != std::floor(value) || is_outside ||
        symbols.emplace(symbol, value).first->second != value) {
      fail("it was not exported for an extent of {} along axis {} of '{}'. It takes {}, for one",
           extent, open.axis, program.variables[program.inputs[open.input]].layer, open.example);
    }
  }
}

void check_guards(const Program& program, std::vector<Shape> shapes) {
  // Guards are written as if no batch were ever of one.
  for (const OpenExtent& open : program.open_extents) {
    if (open.axis == 0 && shapes[open.input][0] == 1) shapes[open.input][0] = open.example;
  }
  const auto extent = [&](const std::string& name, int64_t axis) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::string& own = program.variables[program.inputs[i]].name;
      const bool matches = name == own || name == "kwargs_" + own;
      if (matches && axis >= 0 && axis < std::ssize(shapes[i])) return shapes[i][axis];
    }
    throw Unsupported(name);
  };
  for (const std::string& guard : program.guards) {
    if (Formula::value(guard, extent) == 0) {
      fail("it was exported only for sizes where {}", guard.substr(0, 200));
    }
  }
}

}  // namespace

std::optional<double> size_function(std::string_view name, std::span<const double> operands) {
  if (name == "sym_ite" && operands.size() == 3) return operands[operands[0] != 0 ? 1 : 2];
  for (const auto& [names, function] : kOfOneSize) {
    if (operands.size() == 1 && is_one_of(name, names)) return function(operands[0]);
  }
  for (const auto& [names, function] : kOfTwoSizes) {
    if (operands.size() < 2 || !is_one_of(name, names)) continue;
    return std::accumulate(operands.begin() + 1, operands.end(), operands[0], function);
  }
  return {};
}

std::string broken_condition(const Program& program, std::span<const Shape> shapes) {
  if (program.open_extents.empty()) return "";
  try {
    check_symbols(program, shapes);
    check_guards(program, {shapes.begin(), shapes.end()});
  } catch (const Error& error) {
    return error.what();
  } catch (const Unsupported&) {
    for (const OpenExtent& open : program.open_extents) {
      const int64_t extent = shapes[open.input][open.axis];
      if (extent == open.example || (open.axis == 0 && extent == 1)) continue;
      return fmt::format("its conditions on sizes are not understood, so axis {} must be {}",
                         open.axis, open.example);
    }
  }
  return "";
}

}  // namespace cnnscope::pt2
