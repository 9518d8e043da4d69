#include <algorithm>
#include <string>

#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Results matmul(Call& call) {
  const Expr a = call.input(0);
  return build::matmul(a, call.input(1, WeightRole::kernel));
}

Results gemm(Call& call) {
  Expr a = call.input(0);
  Expr b = call.input(1, WeightRole::kernel);
  if (call.flag("transA") && a.rank() > 1) a = build::move_axis(a, -1, -2);
  if (call.flag("transB")) b = build::move_axis(b, -1, -2);
  const auto times = [](const Expr& x, float factor) { return factor == 1 ? x : x * factor; };
  const Expr product = times(build::matmul(a, b), call.number("alpha", 1));
  const float beta = call.number("beta", 1);
  if (!call.has_input(2) || beta == 0) return product;
  return product + times(call.input(2, WeightRole::bias), beta);
}

/// An Einsum operand, with a label for each axis. The axes of an ellipsis are digits, counted from
/// its end so that they line up as broadcasting does.
struct Labelled {
  Expr x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  int64_t size(const std::string& of) const { return element_count(extents(of)); }
  Shape extents(const std::string& of) const {
    Shape shape;
    for (const char label : of) shape.push_back(x.extent(axis(label)));
    return shape;
  }
  /// The axes in the order of `wanted`, which has just the same labels.
  Expr arranged(const std::string& wanted) const {
    Axes order;
    for (const char label : wanted) order.push_back(axis(label));
    return build::transpose(x, order);
  }
  void sum_all_but(const std::string& needed) {
    for (const char label : std::string(labels)) {
      if (needed.find(label) != std::string::npos) continue;
      x = reduced(ReduceOp::sum, x, {axis(label)}, false);
      labels.erase(axis(label), 1);
    }
  }
  void take_diagonals() {
    for (int i = 0; i < std::ssize(labels); ++i) {
      const int first = axis(labels[i]);
      if (first == i) continue;
      const Expr same =
          build::binary(BinaryOp::equal, positions_along(x, first), positions_along(x, i));
      x = reduced(ReduceOp::sum, build::binary(BinaryOp::keep_if, x, same), {i}, false);
      labels.erase(i--, 1);
    }
  }
};

std::string with_ellipsis_as_digits(std::string term, int64_t axes) {
  const size_t at = term.find("...");
  if (at == std::string::npos) return term;
  std::string digits;
  while (axes-- > 0) digits += static_cast<char>('0' + axes);
  return term.replace(at, 3, digits);
}

/// One batched matrix product, which sums the labels that nothing later needs.
Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  std::string batch, inner, rows, columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) != std::string::npos ? batch : inner) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char c) { return !a.has(c); });
  const auto as_matrices = [&](const Labelled& x, const std::string& down,
                               const std::string& across) {
    Shape shape = x.extents(batch);
    shape.insert(shape.end(), {x.size(down), x.size(across)});
    return build::reshape(x.arranged(batch + down + across), shape);
  };
  const Expr product = build::matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
  Shape shape = product.shape();
  shape.resize(batch.size());
  std::ranges::copy(a.extents(rows), std::back_inserter(shape));
  std::ranges::copy(b.extents(columns), std::back_inserter(shape));
  return {build::reshape(product, shape), batch + rows + columns};
}

Results einsum(Call& call) {
  constexpr size_t kLongestEquation = 1024;
  std::string equation(call.attribute<std::string_view>("equation"));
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
    const Expr x = call.input(operands.size());
    const int64_t spare = x.rank() + 3 - std::ssize(term);
    if (term.find("...") != std::string::npos) ellipsis = std::max(ellipsis, spare);
    operands.push_back({x, with_ellipsis_as_digits(term, spare)});
    check_length("a term of the equation", operands.back().labels.size(), x.rank());
    all += operands.back().labels;
    operands.back().take_diagonals();
    begin = end + 1;
  }
  check_length("the equation", operands.size(), call.input_count());
  std::string output = arrow < equation.size() ? equation.substr(arrow + 2) : "...";
  for (char label = 'A'; label <= 'z' && arrow == equation.size(); ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = with_ellipsis_as_digits(output, ellipsis);

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = contracted(result, operands[i], needed);
  }
  result.sum_all_but(output);
  if (!std::ranges::is_permutation(result.labels, output))
    fail("the equation '{}' is malformed", equation);
  return result.arranged(output);
}

Results triangle(Call& call) {
  const Expr x = call.input(0);
  const int across = normalized_axis(-1, x.rank());
  const int down = normalized_axis(-2, x.rank());
  const Expr diagonal = positions_along(x, across) - positions_along(x, down);
  const Expr edge = call.has_input(1) ? call.setting(1).floats() : build::scalar(call.graph, 0);
  const Expr kept = call.flag("upper", true) ? build::binary(BinaryOp::less_equal, edge, diagonal)
                                             : build::binary(BinaryOp::less_equal, diagonal, edge);
  return build::binary(BinaryOp::keep_if, x, kept);
}

constexpr Operator kMatrixOperators[] = {
    {"Einsum", einsum, "equation"},
    {"Gemm", gemm, "alpha beta broadcast transA transB"},
    {"MatMul", matmul},
    {"Trilu", triangle, "upper"},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kMatrixOperators; }

}  // namespace cnnscope::onnx
