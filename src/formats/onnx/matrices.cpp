#include <string>

#include "formats/einsum.h"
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
  const Expr product = scaled(build::matmul(a, b), call.number("alpha", 1));
  const float beta = call.number("beta", 1);
  if (!call.has_input(2) || beta == 0) return product;
  return product + scaled(call.input(2, WeightRole::bias), beta);
}

Results contraction(Call& call) {
  std::vector<Expr> operands;
  for (const Value& value : call.all_values()) operands.push_back(value.floats());
  return einsum(std::string(call.attribute<std::string_view>("equation")), operands);
}

Results trilu(Call& call) {
  const Expr edge = call.has_input(1) ? call.setting(1).floats() : build::scalar(call.graph, 0);
  return triangle(call.input(0), edge, call.flag("upper", true));
}

constexpr Operator kMatrixOperators[] = {
    {"Einsum", contraction, "equation"},
    {"Gemm", gemm, "alpha beta broadcast transA transB"},
    {"MatMul", matmul},
    {"Trilu", trilu, "upper"},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kMatrixOperators; }

}  // namespace cnnscope::onnx
