#include <algorithm>

#include "formats/keras/python_code.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

/// Keras 3 has {"code": ...}, Keras 1.0 the code alone, and the others (code, defaults, closure).
const std::string& code_of(const Json& function) {
  if (function["class_name"].text == "__lambda__") return function["config"]["code"].text;
  return function.is_array() ? function.at(0).text : function.text;
}

Expr apply_term(Term::Kind kind, const Expr& left, const Expr& right, const Dialect& dialect) {
  // In the order of Term::Kind.
  constexpr std::string_view kOperations[] = {
      "", "", "Add", "Subtract", "Multiply", "Divide", "FloorDivide", "Mod", "Power"};
  const Json arguments = bind_arguments("x y", {Json::tensor(0), Json::tensor(1)}, Json::object());
  const Expr operands[] = {left, right};
  Call call(*left.graph, dialect, arguments, operands);
  return call.run(find_operation(kOperations[static_cast<size_t>(kind)])->apply);
}

/// True division makes floats of integers, where any other operator may keep them, and wrap.
bool only_divides_argument(const Arithmetic& terms) {
  return terms.size() > 1 && std::ranges::all_of(terms, [](const Term& term) {
           return term.kind <= Term::Kind::number || term.kind == Term::Kind::divide ||
                  (term.left != 0 && term.right != 0);
         });
}

Forward read_lambda(Setup& layer) {
  const std::optional<Arithmetic> terms = read_arithmetic(code_of(layer.get("function")));
  if (!terms || layer.get("function_type").text == "function" ||
      !layer.get("arguments").items.empty() || layer.given("mask")) {
    fail<Unsupported>(
        "is Python code (Lambda), which is never run, and cannot be read as plain arithmetic");
  }
  layer.ignore("module output_shape output_shape_type output_shape_module");
  if (!only_divides_argument(*terms)) layer.needs_floats();
  return [terms = *terms](const Expr& x, Call& call) {
    std::vector<Expr> values = {x};
    for (const Term& term : std::span(terms).subspan(1)) {
      values.push_back(
          term.kind == Term::Kind::number
              ? call.scalar(static_cast<float>(term.number))
              : apply_term(term.kind, values[term.left], values[term.right], call.dialect));
    }
    return values.back();
  };
}

}  // namespace

std::span<const LayerRow> lambda_layers() {
  static constexpr LayerRow kRows[] = {{"Lambda", "function", read_lambda}};
  return kRows;
}

}  // namespace cnnscope::keras
