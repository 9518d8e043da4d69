#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/error.h"
#include "core/json_value.h"
#include "core/text.h"

namespace cnnscope::keras {

/// A layer is not understood, though the file may be sound. The message continues "layer 'x' ".
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Reads a layer's settings, and remembers which were read. A setting that is absent or None takes
/// the fallback. One that is of the wrong kind, or has no fallback, throws Unsupported.
class Config {
 public:
  explicit Config(const Json& object) : object_(&object), read_(object.keys.size()) {}

  const Json& get(std::string_view key);
  bool has(std::string_view key) const { return object_->has(key); }
  bool given(std::string_view key) { return !get(key).is_null(); }
  bool flag(std::string_view key, bool fallback);
  float number(std::string_view key, std::optional<float> fallback = {});
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {});
  int64_t positive(std::string_view key, std::optional<int64_t> fallback = {});
  /// A list of whole numbers, or one alone.
  Shape integers(std::string_view key, std::optional<Shape> fallback = {});
  /// `count` positive numbers. One alone stands for all.
  Shape sizes(std::string_view key, int count, std::optional<int64_t> fallback = {});
  /// One of `choices`, in either case. The first is the fallback.
  std::string_view choice(std::string_view key, std::initializer_list<std::string_view> choices);

  /// Accepts settings, separated by spaces, that have no effect on inference.
  void ignore(std::string_view keys);
  /// Accepts a setting only while it is off: None, False or 0.
  void require_off(std::string_view key);
  [[noreturn]] void reject(std::string_view key) const;
  /// Throws Unsupported for a setting that was not read and might affect inference.
  void check_all_read() const;

 private:
  const Json* object_;
  std::vector<bool> read_;
};

/// Keras's wrappers for tuples and arrays become plain arrays.
Json parse_json(std::string_view text);

/// Names the arguments of a Python call. `parameters` lists them in order, as in "x|input axis":
/// an argument under any name of a parameter comes out under the first.
Json bind_arguments(std::string_view parameters, std::vector<Json> positional, Json keywords);

/// A nested list of numbers as an array. Gives an empty Tensor for anything else.
Tensor tensor_of(const Json& numbers);
/// A list of extents in which None is -1. Empty for anything else.
Shape declared_shape(const Json& extents);

}  // namespace cnnscope::keras
