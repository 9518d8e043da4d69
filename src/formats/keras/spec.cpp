#include <cctype>
#include <charconv>
#include <cmath>

#include "core/input_limits.h"
#include "core/text.h"
#include "formats/keras/keras.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

struct PythonCall {
  std::string name;
  std::vector<Json> positional;
  Json keywords = Json::object();
};

/// The layer's class without its module, and its arguments by name.
Json serialized_layer(PythonCall call) {
  const std::string type = usual_class_name(call.name.substr(call.name.rfind('.') + 1));
  const LayerRow* row = find_layer(type);
  if (!row) {
    std::vector<std::string> known;
    for (const auto& [title, names] : supported_operators()) {
      for (const std::string& name : names) {
        if (find_layer(name) || name.starts_with("tf.")) known.push_back(name);
      }
    }
    fail("there is no layer '{}'{}", call.name, suggestion(call.name, known));
  }
  Json layer = Json::object();
  layer.add("class_name", Json::of(type));
  layer.add("config",
            bind_arguments(row->parameters, std::move(call.positional), std::move(call.keywords)));
  return layer;
}

/// Reads a Python call whose arguments are literals, fractions such as 1/255, or other layers.
class SpecParser {
 public:
  explicit SpecParser(std::string_view text) : text_(text) {}

  PythonCall whole_call() {
    PythonCall call = call_of(name(), 0);
    skip_spaces();
    if (call.name.empty()) expected("a layer's name");
    if (at_ < text_.size()) expected("the end");
    return call;
  }

 private:
  PythonCall call_of(std::string function, int depth) {
    PythonCall call{std::move(function)};
    if (!accept('(')) return call;
    items_until(')', [&] {
      const size_t start = at_;
      std::string key = name();
      if (!key.empty() && accept('=')) {
        if (call.keywords.has(key)) fail("has '{}' twice", key);
        return call.keywords.add(std::move(key), value(depth + 1));
      }
      at_ = start;
      if (!call.keywords.keys.empty()) expected("NAME=VALUE after the first argument with a name");
      call.positional.push_back(value(depth + 1));
    });
    return call;
  }

  /// Returns whether there was a comma.
  bool items_until(char closer, const std::function<void()>& read_item) {
    bool comma = false;
    while (!accept(closer)) {
      read_item();
      if (accept(closer)) break;
      if (!accept(',')) expected(fmt::format("',' or '{}'", closer));
      comma = true;
    }
    return comma;
  }

  Json value(int depth) {
    if (depth > limits::kModelNesting)
      fail("is nested past the limit of {}", limits::kModelNesting);
    for (const std::string_view brackets : {"()", "[]"}) {
      if (!accept(brackets[0])) continue;
      std::vector<Json> items;
      const bool comma = items_until(brackets[1], [&] { items.push_back(value(depth + 1)); });
      if (brackets == "()" && !comma && items.size() == 1) return items[0];
      return Json::array(std::move(items));
    }
    for (const char quote : {'\'', '"'}) {
      if (!accept(quote)) continue;
      const size_t end = text_.find(quote, at_);
      if (end == text_.npos) expected("a closing quote");
      const size_t start = std::exchange(at_, end + 1);
      return Json::of(std::string(text_.substr(start, end - start)));
    }
    std::string word = name();
    if (word.empty()) return quotient();
    if (word == "None") return {};
    if (word == "True" || word == "False") return Json::boolean(word == "True");
    skip_spaces();
    // A shell takes the quotes off padding='same' inside a quoted SPEC.
    if (!text_.substr(at_).starts_with('(')) return Json::of(std::move(word));
    return serialized_layer(call_of(std::move(word), depth));
  }

  Json quotient() {
    double result = number();
    while (accept('/')) result /= number();
    if (!std::isfinite(result)) fail("has a number that is not finite");
    return Json::of(result);
  }

  double number() {
    accept('+');
    double result = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), result);
    if (error != std::errc()) expected("a value");
    at_ = end - text_.data();
    return result;
  }

  std::string name() {
    skip_spaces();
    const size_t start = at_;
    for (; at_ < text_.size(); ++at_) {
      const auto letter = static_cast<unsigned char>(text_[at_]);
      const bool continues = at_ > start && (std::isdigit(letter) || letter == '.');
      if (!std::isalpha(letter) && letter != '_' && !continues) break;
    }
    return std::string(text_.substr(start, at_ - start));
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool accept(char symbol) {
    skip_spaces();
    if (at_ == text_.size() || text_[at_] != symbol) return false;
    ++at_;
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail("expected {} at character {}. Write it as in Keras: UpSampling2D(size=(3,2))", what,
         at_ + 1);
  }

  std::string_view text_;
  size_t at_ = 0;
};

constexpr Dialect kCurrentKeras{.typed = true};

Layer build_from(const Recipe& recipe, const std::string& type, Json arguments,
                 std::span<const Expr> inputs, const WeightSupplier& supplier) {
  if (inputs.empty()) fail("{} needs an input", type);
  Json& tensors = arguments.items[0];
  for (size_t i = 0; i < inputs.size(); ++i) tensors.items.push_back(Json::tensor(i));
  if (inputs.size() == 1) tensors = Json::tensor(0);
  Graph& graph = *inputs[0].graph;
  Layer layer{type, type, {}, graph.size(), 0, std::vector<Weight>(recipe.slots.size())};
  Call call(graph, kCurrentKeras, arguments, inputs);
  call.fetch = [&](int index, const Shape& shape) {
    const Slot& slot = recipe.slots[index];
    Weight& weight = layer.weights[index];
    if (!weight.values) {
      weight = {slot.name, slot.role, supplier(slot.name, slot.role, shape), slot.trainable};
    }
    return weight.values;
  };
  const Expr y = call.run(recipe.forward);
  layer.view = y.view;
  if (layer.view.channel_axis < 0) layer.view.channel_axis = y.rank() - 1;
  layer.end_node = graph.size();
  std::erase_if(layer.weights, [](const Weight& weight) { return !weight.values; });
  return layer;
}

LayerSpec read_spec(std::string_view text) {
  PythonCall call = SpecParser(text).whole_call();
  std::string type = call.name;
  Recipe recipe;
  Json arguments = Json::object();
  arguments.add("x", Json::array({}));
  const OperationRow* operation = type.starts_with("tf.") ? find_operation(type) : nullptr;
  if (operation) {
    recipe.forward = operation->apply;
    call.positional.insert(call.positional.begin(), Json::array({}));
    arguments =
        bind_arguments(operation->parameters, std::move(call.positional), std::move(call.keywords));
    if (!arguments.items[0].is_array()) Config(arguments).reject(arguments.keys[0]);
    if (!arguments.items[0].items.empty()) Config(arguments).reject(arguments.keys[0]);
  } else {
    const Json layer = serialized_layer(std::move(call));
    type = layer["class_name"].text;
    recipe.forward = read_layer(layer, kCurrentKeras, recipe);
  }
  return {type, !recipe.slots.empty(),
          [recipe, type, arguments](std::span<const Expr> inputs, const WeightSupplier& supplier) {
            try {
              return build_from(recipe, type, arguments, inputs, supplier);
            } catch (const Unsupported& reason) {
              fail<UsageError>("{} {}", type, reason.what());
            }
          },
          spatial_axes_in_name(type), recipe.hint == LayoutHint::channels_first};
}

}  // namespace

LayerSpec layer_spec(std::string_view spec) {
  try {
    return read_spec(spec);
  } catch (const Error& error) {
    fail<UsageError>("{}: {}", spec, error.what());
  }
}

StandIn stand_in(std::string_view spec) {
  LayerSpec layer = layer_spec(spec);
  if (layer.has_weights) {
    fail<UsageError>("{}: has weights, and only a layer without any can replace another", spec);
  }
  return [layer = std::move(layer)](std::span<const Expr> inputs) {
    const View view = layer.build(inputs, {}).view;
    return Expr{inputs[0].graph, view};
  };
}

}  // namespace cnnscope::keras
