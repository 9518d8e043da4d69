#include "formats/einsum.h"

#include <algorithm>

#include "core/error.h"
#include "graph/contraction.h"

namespace cnnscope {
namespace {

using build::Labelled;

Labelled summed_but_for(Labelled operand, const std::string& needed) {
  for (const char label : std::string(operand.labels)) {
    if (needed.find(label) != std::string::npos) continue;
    operand.x = reduced(ReduceOp::sum, operand.x, {operand.axis(label)}, false);
    operand.labels.erase(operand.axis(label), 1);
  }
  return operand;
}

/// Takes the diagonal of axes that have the same label.
Labelled with_distinct_labels(Labelled operand) {
  auto& [x, labels] = operand;
  for (int i = 0; i < std::ssize(labels); ++i) {
    const int first = operand.axis(labels[i]);
    if (first == i) continue;
    const Expr same =
        build::binary(BinaryOp::equal, positions_along(x, first), positions_along(x, i));
    x = reduced(ReduceOp::sum, build::binary(BinaryOp::keep_if, x, same), {i}, false);
    labels.erase(i--, 1);
  }
  return operand;
}

/// The digits are counted from the ellipsis's end, so that they line up as broadcasting does.
std::string with_ellipsis_as_digits(std::string term, int64_t axes) {
  const size_t at = term.find("...");
  if (at == std::string::npos) return term;
  std::string digits;
  while (axes-- > 0) digits += static_cast<char>('0' + axes);
  return term.replace(at, 3, digits);
}

}  // namespace

Expr einsum(std::string equation, std::span<const Expr> inputs) {
  constexpr size_t kLongestEquation = 1024;
  std::erase(equation, ' ');
  if (equation.size() > kLongestEquation)
    fail("the equation is past the limit of {} characters", kLongestEquation);
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::vector<Labelled> operands;
  std::string all;
  int64_t ellipsis = 0;
  for (size_t begin = 0; begin <= arrow;) {
    const size_t end = std::min(equation.find(',', begin), arrow);
    const std::string term = equation.substr(begin, end - begin);
    if (operands.size() == inputs.size()) fail("the equation '{}' has too many terms", equation);
    const Expr& x = inputs[operands.size()];
    const int64_t spare = x.rank() + 3 - std::ssize(term);
    if (term.find("...") != std::string::npos) ellipsis = std::max(ellipsis, spare);
    operands.push_back({x, with_ellipsis_as_digits(term, spare)});
    check_length("a term of the equation", operands.back().labels.size(), x.rank());
    all += operands.back().labels;
    operands.back() = with_distinct_labels(operands.back());
    begin = end + 1;
  }
  check_length("the equation", operands.size(), inputs.size());
  std::string output = arrow < equation.size() ? equation.substr(arrow + 2) : "...";
  for (char label = 'A'; label <= 'z' && arrow == equation.size(); ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = with_ellipsis_as_digits(output, ellipsis);

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = summed_but_for(result, needed + operands[i].labels);
    result = build::contracted(result, summed_but_for(operands[i], needed + result.labels), needed);
  }
  result = summed_but_for(result, output);
  if (!std::ranges::is_permutation(result.labels, output))
    fail("the equation '{}' is malformed", equation);
  return result.arranged(output);
}

}  // namespace cnnscope
