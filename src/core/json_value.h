#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cnnscope {

/// A value in a model's description or in a layer's SPEC. Looking up what is absent gives null, so
/// a path can be followed without a check at each step.
struct Json {
  /// A tensor stands for one of the values that a layer is called on, by its `number`.
  enum class Kind { null, boolean, number, string, array, object, tensor };

  using Rewrite = Json (*)(Json object);
  /// Reads JSON as Python writes it, with NaN and Infinity. Each object passes through `rewrite`,
  /// unless that is null.
  static Json parse(std::string_view text, Rewrite rewrite);
  static Json boolean(bool value) { return {Kind::boolean, value ? 1.0 : 0.0}; }
  static Json of(double value) { return {Kind::number, value}; }
  static Json of(std::string text) { return {Kind::string, 0, std::move(text)}; }
  static Json array(std::vector<Json> items) { return {Kind::array, 0, {}, std::move(items)}; }
  static Json object() { return {Kind::object}; }
  static Json tensor(size_t index) { return {Kind::tensor, static_cast<double>(index)}; }

  bool is_null() const { return kind == Kind::null; }
  bool is_number() const { return kind == Kind::number; }
  bool is_integer() const;
  bool is_string() const { return kind == Kind::string; }
  bool is_array() const { return kind == Kind::array; }
  bool is_object() const { return kind == Kind::object; }
  bool is_tensor() const { return kind == Kind::tensor; }
  bool is_true() const { return (kind == Kind::boolean || is_number()) && number != 0; }
  bool is_false() const { return (kind == Kind::boolean || is_number()) && number == 0; }

  /// The position of a key, or -1.
  int find(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) >= 0; }
  const Json& operator[](std::string_view key) const;
  const Json& at(size_t index) const;
  void add(std::string key, Json value);
  /// Removes a key, and returns its value.
  Json take(std::string_view key);
  /// The items of an array, or of an object in the order of its keys, as Keras flattens them.
  std::vector<const Json*> ordered_items() const;
  /// A short form for messages.
  std::string brief() const;

  Kind kind = Kind::null;
  double number = 0;
  std::string text = {};
  /// An array's items, or an object's values.
  std::vector<Json> items = {};
  std::vector<std::string> keys = {};
  /// Such as 2.0, which Python tells from 2.
  bool written_as_float = false;
};

}  // namespace cnnscope
