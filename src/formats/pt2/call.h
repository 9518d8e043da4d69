#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "formats/layer_list.h"
#include "formats/pt2/program.h"

namespace cnnscope::pt2 {

/// What a variable stands for at one set of input shapes.
struct Value {
  Value() = default;
  Value(Expr expr) : expr(std::move(expr)) {}
  explicit Value(double number) : number(number) {}

  /// Has no graph for a number that is known.
  Expr expr;
  double number = 0;
  /// For a view: what the viewed tensor becomes when the view is given other values.
  std::function<Expr(const Expr& viewed, const Expr& values)> written;
  /// For a pooling's indices: its window, which unpooling is not told.
  Window window;
  /// The weights that a constant is computed from.
  std::vector<Weight> weights;

  bool is_data() const { return expr.graph != nullptr && !expr.is_constant(); }
};

/// One node, as its operator's function sees it. An argument that is absent or None takes the
/// fallback. It remembers which were read.
class Call {
 public:
  using Reader = std::function<const Value&(int variable)>;
  Call(Graph& graph, const Program& program, const Node& node, Reader reader)
      : graph(graph),
        node(node),
        program_(program),
        reader_(std::move(reader)),
        read_(node.arguments.size()) {}

  Graph& graph;
  const Node& node;
  /// The weights among the tensors read so far.
  std::vector<Weight> weights;
  /// Why the result may not be what the user expects. It continues "layer 'name' ".
  std::string warning;

  bool has(std::string_view name) { return find(name).kind != Argument::Kind::none; }
  const Argument& find(std::string_view name);
  /// The first of these names, separated by spaces, that the node has; or else the last.
  std::string_view which(std::string_view names) const;
  void ignore(std::string_view names);
  /// Throws Unsupported for an argument that was not read and might change the result.
  void check_all_read() const;

  /// A number becomes a tensor with no axes.
  Expr tensor(std::string_view name, WeightRole role = WeightRole::other);
  Expr tensor(const Argument& argument, WeightRole role = WeightRole::other);
  Expr self() { return tensor("self"); }
  std::vector<Expr> tensors(std::string_view name);
  /// As it is, without turning a pooling's indices into floats.
  const Value& value(std::string_view name);
  /// What the file states of an argument. Nothing, for one that is no variable.
  const Variable& stated(const Argument& argument) const;
  ElementType type(const Argument& argument) const { return stated(argument).type; }
  ElementType result_type() const;
  bool is_tensor(std::string_view name);
  /// Whether anything reads the result in this place after the first.
  bool is_read(size_t output) const;

  double number(std::string_view name, std::optional<double> fallback = {});
  float real(std::string_view name, std::optional<double> fallback = {}) {
    return static_cast<float>(number(name, fallback));
  }
  int64_t integer(std::string_view name, std::optional<double> fallback = {}) {
    return whole_number(number(name, fallback));
  }
  bool flag(std::string_view name, bool fallback = false) { return number(name, fallback) != 0; }
  /// A list, one number alone, or nothing.
  std::vector<double> numbers(std::string_view name);
  Shape integers(std::string_view name);
  /// `count` numbers. One alone stands for all.
  Shape per_axis(std::string_view name, int count, std::optional<int64_t> fallback = {});
  /// The "dim" argument, in 0..rank-1.
  int axis(int rank, std::optional<double> fallback = {});
  /// The place of a text among `choices`, which are separated by spaces. The first is the fallback.
  size_t choice(std::string_view name, std::string_view choices);

 private:
  const Argument& required(std::string_view name);
  double known(const Argument& argument, std::string_view name);

  const Program& program_;
  Reader reader_;
  std::vector<bool> read_;
};

}  // namespace cnnscope::pt2
