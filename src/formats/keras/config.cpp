#include "formats/keras/config.h"

#include <strings.h>

#include <algorithm>

#include "core/input_limits.h"

namespace cnnscope::keras {
namespace {

/// Settings of any layer that serve training, or that the model's structure has already used.
bool never_affects_inference(std::string_view key) {
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint") ||
         is_one_of(key,
                   "name trainable seed batch_input_shape batch_shape input_shape input_dim "
                   "input_length input_dtype batch_size autocast dynamic rng_type");
}

bool collect_numbers(const Json& value, std::span<const int64_t> shape, std::vector<float>& out) {
  if (shape.empty()) {
    out.push_back(static_cast<float>(value.number));
    return value.is_true() || value.is_false();
  }
  return value.is_array() && std::ssize(value.items) == shape[0] &&
         std::all_of(value.items.begin(), value.items.end(), [&](const Json& item) {
           return collect_numbers(item, shape.subspan(1), out);
         });
}

Json unwrapped(Json object) {
  const std::string& wrapper = object["class_name"].text;
  if (wrapper == "__tuple__" || wrapper == "__numpy__" || wrapper == "__tensor__" ||
      wrapper == "TensorShape") {
    if (object.has("items")) return object.take("items");
    Json config = object.take("config");
    return config.is_object() ? config.take("value") : config;
  }
  if (object["type"].text == "ndarray") return object.take("value");
  return object;
}

}  // namespace

Json parse_json(std::string_view text) { return Json::parse(text, unwrapped); }

const Json& Config::get(std::string_view key) {
  const int index = object_->find(key);
  if (index < 0) return (*object_)[key];
  read_[index] = true;
  return object_->items[index];
}

bool Config::flag(std::string_view key, bool fallback) {
  const Json& value = get(key);
  if (value.is_null()) return fallback;
  if (!value.is_true() && !value.is_false()) reject(key);
  return value.is_true();
}

float Config::number(std::string_view key, std::optional<float> fallback) {
  const Json& value = get(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number()) reject(key);
  return static_cast<float>(value.number);
}

int64_t Config::integer(std::string_view key, std::optional<int64_t> fallback) {
  const Shape values = integers(key, fallback ? std::optional(Shape{*fallback}) : std::nullopt);
  if (values.size() != 1) reject(key);
  return values[0];
}

int64_t Config::positive(std::string_view key, std::optional<int64_t> fallback) {
  return sizes(key, 1, fallback)[0];
}

Shape Config::integers(std::string_view key, std::optional<Shape> fallback) {
  const Json& value = get(key);
  if (value.is_null() && fallback) return *std::move(fallback);
  Shape values;
  for (const Json& item : value.is_array() ? std::span(value.items) : std::span(&value, 1)) {
    if (!item.is_integer()) reject(key);
    values.push_back(static_cast<int64_t>(item.number));
  }
  return values;
}

Shape Config::sizes(std::string_view key, int count, std::optional<int64_t> fallback) {
  if (fallback && !given(key)) return Shape(count, *fallback);
  Shape values = integers(key);
  if (values.size() == 1) values.resize(count, values[0]);
  if (std::ssize(values) != count) reject(key);
  for (const int64_t value : values) {
    if (value < 1 || value > limits::kSpatialExtent) reject(key);
  }
  return values;
}

std::string_view Config::choice(std::string_view key,
                                std::initializer_list<std::string_view> choices) {
  const Json& value = get(key);
  if (value.is_null()) return *choices.begin();
  for (const std::string_view known : choices) {
    if (known.size() == value.text.size() &&
        strncasecmp(known.data(), value.text.data(), known.size()) == 0) {
      return known;
    }
  }
  reject(key);
}

void Config::ignore(std::string_view keys) {
  for (const std::string_view key : words(keys)) get(key);
}

void Config::require_off(std::string_view key) {
  if (given(key) && !get(key).is_false()) reject(key);
}

void Config::reject(std::string_view key) const {
  if (!object_->has(key)) fail<Unsupported>("lacks the setting '{}'", key);
  fail<Unsupported>("has {}={}, which is not supported", key, (*object_)[key].brief());
}

void Config::check_all_read() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i] && !never_affects_inference(object_->keys[i])) {
      fail<Unsupported>("has a setting that is not known: {}={}", object_->keys[i],
                        object_->items[i].brief());
    }
  }
}

Json bind_arguments(std::string_view parameters, std::vector<Json> positional, Json keywords) {
  const std::vector<std::string_view> declared = words(parameters);
  if (positional.size() > declared.size()) {
    fail<Unsupported>("has {} arguments without names, and takes at most {}", positional.size(),
                      declared.size());
  }
  const auto first_name = [](std::string_view names) { return names.substr(0, names.find('|')); };
  Json bound = Json::object();
  for (size_t i = 0; i < positional.size(); ++i) {
    bound.add(std::string(first_name(declared[i])), std::move(positional[i]));
  }
  for (size_t i = 0; i < keywords.keys.size(); ++i) {
    std::string key = keywords.keys[i];
    for (const std::string_view names : declared) {
      if (!is_one_of(keywords.keys[i], names, '|')) continue;
      key = first_name(names);
      // TensorFlow records an argument's old name, as None, beside its new one.
      if (bound[key].is_null()) bound.take(key);
      if (bound.has(key) && !keywords.items[i].is_null()) fail<Unsupported>("has '{}' twice", key);
      if (bound.has(key)) key.clear();
    }
    if (!key.empty()) bound.add(std::move(key), std::move(keywords.items[i]));
  }
  return bound;
}

Tensor tensor_of(const Json& numbers) {
  Shape shape;
  for (const Json* level = &numbers; level->is_array(); level = &level->at(0)) {
    shape.push_back(std::ssize(level->items));
  }
  std::vector<float> values;
  if (std::ssize(shape) > limits::kRank || !collect_numbers(numbers, shape, values)) return {};
  return {shape, values};
}

Shape declared_shape(const Json& extents) {
  Shape shape;
  if (!extents.is_array() || std::ssize(extents.items) > limits::kRank) return shape;
  for (const Json& extent : extents.items) {
    if (!extent.is_null() && !(extent.is_integer() && extent.number >= 0)) return {};
    shape.push_back(extent.is_null() ? -1 : static_cast<int64_t>(extent.number));
  }
  return shape;
}

}  // namespace cnnscope::keras
