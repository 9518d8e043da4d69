#include "formats/pt2/call.h"

#include <algorithm>

#include "core/shape.h"
#include "core/text.h"

namespace cnnscope::pt2 {
namespace {

/// These say where or how to compute, or serve training. A type is read from the node's result.
constexpr std::string_view kWithoutEffect =
    "dtype layout device pin_memory memory_format non_blocking implicit momentum cudnn_enable "
    "cudnn_enabled benchmark deterministic allow_tf32 half_to_float sparse_grad";

}  // namespace

const Argument& Call::find(std::string_view name) {
  static const Argument kNone;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    if (node.arguments[i].first != name) continue;
    read_[i] = true;
    return node.arguments[i].second;
  }
  return kNone;
}

const Argument& Call::required(std::string_view name) {
  if (!has(name)) fail<Unsupported>("has no argument '{}', which is not supported", name);
  return find(name);
}

std::string_view Call::which(std::string_view names) const {
  const std::vector<std::string_view> all = words(names);
  return *std::find_if(all.begin(), all.end() - 1, [&](auto name) { return node.find(name); });
}

void Call::ignore(std::string_view names) {
  for (const std::string_view name : words(names)) find(name);
}

void Call::check_all_read() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    const auto& [name, argument] = node.arguments[i];
    if (read_[i] || argument.kind == Argument::Kind::none || is_one_of(name, kWithoutEffect))
      continue;
    fail<Unsupported>("has the argument '{}', which is not supported", name);
  }
}

Expr Call::tensor(std::string_view name, WeightRole role) { return tensor(required(name), role); }

Expr Call::tensor(const Argument& argument, WeightRole role) {
  if (argument.variable < 0 || !reader_(argument.variable).expr.graph) {
    return build::scalar(graph, static_cast<float>(known(argument, "an operand")));
  }
  const Value& value = reader_(argument.variable);
  note_weights(weights, value.weights, role);
  double positions = 1;
  for (int i = 0; i < std::ssize(value.window); ++i) {
    positions *= static_cast<double>(value.window[i].transposed_extent(value.expr.extent(-1 - i)));
  }
  if (positions > kExactInFloat) {
    fail<Unsupported>("computes with pooling indices past {}, which it would round", kExactInFloat);
  }
  return build::as_float(value.expr);
}

std::vector<Expr> Call::tensors(std::string_view name) {
  std::vector<Expr> all;
  for (const Argument& item : required(name).items) all.push_back(tensor(item));
  if (all.empty()) fail("has no tensors");
  return all;
}

const Value& Call::value(std::string_view name) {
  const int variable = required(name).variable;
  if (variable < 0 || !reader_(variable).expr.graph) fail("'{}' is not a tensor", name);
  return reader_(variable);
}

const Variable& Call::stated(const Argument& argument) const {
  static const Variable kNothing;
  return argument.variable < 0 ? kNothing : program_.variables[argument.variable];
}

bool Call::is_read(size_t output) const {
  return output < node.outputs.size() && !program_.variables[node.outputs[output]].layer.empty();
}

ElementType Call::result_type() const {
  return node.outputs.empty() ? ElementType::undefined : program_.variables[node.outputs[0]].type;
}

bool Call::is_tensor(std::string_view name) {
  const int variable = find(name).variable;
  return variable >= 0 && reader_(variable).expr.graph != nullptr;
}

double Call::known(const Argument& argument, std::string_view name) {
  if (argument.kind == Argument::Kind::number) return argument.number;
  if (argument.variable < 0) fail<Unsupported>("has no number for {}", name);
  const Value& value = reader_(argument.variable);
  if (!value.expr.graph) return value.number;
  if (value.is_data()) fail<Unsupported>("takes {} from values known only as the model runs", name);
  check_length(name, element_count(value.expr.shape()), 1);
  return value.expr.values().data()[0];
}

double Call::number(std::string_view name, std::optional<double> fallback) {
  return fallback && !has(name) ? *fallback : known(required(name), name);
}

std::vector<double> Call::numbers(std::string_view name) {
  const Argument& argument = find(name);
  if (has(name) && argument.kind != Argument::Kind::list) return {known(argument, name)};
  std::vector<double> all;
  for (const Argument& item : argument.items) all.push_back(known(item, name));
  return all;
}

Shape Call::integers(std::string_view name) {
  Shape all;
  for (const double number : numbers(name)) all.push_back(whole_number(number));
  return all;
}

Shape Call::per_axis(std::string_view name, int count, std::optional<int64_t> fallback) {
  Shape all = integers(name);
  if (all.empty() && fallback) all = {*fallback};
  if (all.size() == 1) all.assign(count, int64_t{all[0]});
  check_length(name, all.size(), count);
  return all;
}

int Call::axis(int rank, std::optional<double> fallback) {
  return normalized_axis(integer("dim", fallback), rank);
}

size_t Call::choice(std::string_view name, std::string_view choices) {
  if (!has(name)) return 0;
  const std::vector<std::string_view> all = words(choices);
  const auto found = std::ranges::find(all, find(name).text);
  if (found == all.end())
    fail<Unsupported>("has {} '{}', which is not supported", name, find(name).text);
  return found - all.begin();
}

}  // namespace cnnscope::pt2
