#include "formats/keras/layer.h"

#include <algorithm>

#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

void collect_tensors(const Json& value, std::vector<const Json*>& found) {
  if (value.is_tensor()) found.push_back(&value);
  for (const Json* item : value.ordered_items()) collect_tensors(*item, found);
}

bool is_all_null(const Json& value) {
  if (!value.is_array() && !value.is_object()) return value.is_null();
  return std::all_of(value.items.begin(), value.items.end(), is_all_null);
}

[[noreturn]] void fail_to_fit(const Shape& stored, const Shape& needed) {
  fail<ModelError>(
      "has a weight of shape {}, where its settings and input need {}. Check the input's size, "
      "and that the weights are this model's",
      to_string(stored), to_string(needed));
}

}  // namespace

std::vector<Expr> Call::inputs(std::string_view key) {
  took_list_ = true;
  const Json& first = get(key);
  std::vector<Expr> parts;
  if (!first.is_array() && !first.is_object()) return {tensor(key)};
  for (const Json* item : first.ordered_items()) parts.push_back(tensor(*item, key));
  if (parts.empty()) reject(key);
  return parts;
}

Expr Call::tensor(std::string_view key) { return tensor(get(key), key); }

Expr Call::tensor(const Json& value, std::string_view key) {
  if (value.is_tensor()) return tensors_[static_cast<size_t>(value.number)];
  if (Tensor numbers = tensor_of(value)) return build::constant(graph, std::move(numbers));
  if (!value.is_array()) reject(key);
  std::vector<Expr> parts;
  for (const Json& item : value.items) parts.push_back(tensor(item, key));
  return stack(std::move(parts), 0);
}

Shape Call::computed(std::string_view key, std::optional<Shape> fallback) {
  return fallback && !given(key) ? *std::move(fallback) : computed(get(key), key);
}

int64_t Call::one_computed(std::string_view key, std::optional<int64_t> fallback) {
  return fallback && !given(key) ? *fallback : one_computed(get(key), key);
}

int64_t Call::one_computed(const Json& value, std::string_view key) {
  const Shape numbers = computed(value, key);
  if (numbers.size() != 1) reject(key);
  return numbers[0];
}

Shape Call::computed(const Json& value, std::string_view key) {
  if (value.is_integer()) return {static_cast<int64_t>(value.number)};
  Shape numbers;
  if (value.is_array()) {
    for (const Json& item : value.items) {
      for (const int64_t number : computed(item, key)) numbers.push_back(number);
    }
    return numbers;
  }
  if (!value.is_tensor()) reject(key);
  const Expr source = tensor(value, key);
  if (!source.is_constant()) fail<Unsupported>("takes '{}' from the input's values", key);
  const Tensor values = source.values();
  for (const float number : values.values()) {
    if (!Json::of(number).is_integer()) reject(key);
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

Expr Call::weight(int slot, const Shape& shape) {
  element_count(shape);
  ConstantPtr values = fetch(slot, shape);
  if (values->shape() != shape) fail_to_fit(values->shape(), shape);
  return build::constant(graph, std::move(values));
}

Expr Call::weight_along(int slot, const Expr& x, const Axes& axes) {
  const Shape shape = permuted(x.shape(), axes);
  ConstantPtr values = fetch(slot, shape);
  // Some versions store it with axes of 1 already in place.
  if (element_count(values->shape()) != element_count(shape)) fail_to_fit(values->shape(), shape);
  return spread_along(build::constant(graph, std::move(values)), x, axes);
}

bool Call::is_before_keras3(int minor) {
  if (dialect.major != 3) return false;
  if (dialect.minor) return *dialect.minor < minor;
  if (!dialect.typed) {
    warning = fmt::format(
        "gave other values before Keras 3.{}, and the file does not name its version. It is "
        "computed as later versions do. A .keras file would name it",
        minor);
  }
  return false;
}

Expr Call::run(const Forward& forward) {
  ignore("training");
  if (!is_all_null(get("mask"))) reject("mask");
  std::vector<const Json*> found;
  collect_tensors(get("x"), found);
  Expr result = forward(tensor(found.empty() ? get("x") : *found[0], "x"), *this);
  if (found.size() > 1 && !took_list_) fail<Unsupported>("takes one input, not {}", found.size());
  check_all_read();
  return result;
}

Setup::Setup(const Json& config, const Dialect& dialect, std::string_view type, Recipe& recipe,
             std::string folder)
    : Config(config), dialect(dialect), type(type), recipe_(recipe), folder_(std::move(folder)) {
  rank = spatial_axes_in_name(type);
  // Everything runs in float32, whatever the policy. Quantised layers store other weights.
  const Json& policy = get("dtype");
  const std::string& name = policy.is_object() ? policy["config"]["name"].text : policy.text;
  if (policy["config"].has("mode") || given("quantization_config") ||
      name.find("_from_") != name.npos) {
    fail<Unsupported>("is quantised, which is not supported");
  }
  ignore("lora_rank lora_alpha");  // Keras folds the update into the kernel when it saves
}

int Setup::weight(std::string name, WeightRole role, bool trainable, std::string_view folder) {
  recipe_.slots.push_back({std::move(name), role, trainable, folder_ + std::string(folder)});
  return static_cast<int>(recipe_.slots.size()) - 1;
}

int Setup::weight_if(std::string_view key, std::string name, WeightRole role) {
  return flag(key, true) ? weight(std::move(name), role) : -1;
}

bool Setup::channels_first() {
  const bool first = choice("data_format", {"channels_last", "channels_first"}) != "channels_last";
  if (given("data_format") || rank > 0) {
    recipe_.hint = first ? LayoutHint::channels_first : LayoutHint::channels_last;
  }
  return first;
}

Forward Setup::inner_layer(std::string_view key, const Json& serialized) {
  if (!serialized.has("class_name")) reject(key);
  return read_layer(serialized, dialect, recipe_, fmt::format("{}{}/", folder_, key));
}

Setup Setup::inner_setup(std::string_view key, std::string_view folder, std::string_view classes) {
  const Json& inner = get(key);
  const std::string& name = inner["class_name"].text;
  if (!is_one_of(name, classes) || !is_keras_own(inner)) {
    fail<Unsupported>("holds a custom or unsupported class ({})", name);
  }
  return {inner["config"], dialect, name, recipe_, folder_ + std::string(folder)};
}

Forward Setup::activation(std::string_view key, std::string_view fallback) {
  const Json& value = get(key);
  if (value.is_object() && value["class_name"].text != "function") return inner_layer(key);
  if (value.is_null())
    return named_activation(Json::of(std::string(has(key) ? "linear" : fallback)));
  return named_activation(value);
}

Forward Setup::named_activation(const Json& value) const {
  const Json& name = value.is_object() ? value["config"] : value;
  const bool foreign = value.is_object() && !is_keras_own(value);
  const OperationRow* row = find_activation(name.text, dialect);
  if (!row || foreign) {
    fail<Unsupported>("has the activation {}, which is not one of Keras's own", name.brief());
  }
  return [row](const Expr& x, Call& call) {
    if (call.dialect.major < 3 && row == find_operation("leaky_relu")) {
      call.warning =
          "has an activation that the file calls leaky_relu, without its slope. It is taken for "
          "tf.nn.leaky_relu, whose slope is 0.2. A LeakyReLU layer would be saved whole";
    }
    const Json no_arguments;
    Call defaults(call.graph, call.dialect, no_arguments, {});
    return row->apply(x, defaults);
  };
}

}  // namespace cnnscope::keras
