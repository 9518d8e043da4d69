#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/json_value.h"

namespace cnnscope {
namespace {

/// Python's words for numbers that JSON lacks pass through the parser as strings that start so.
constexpr std::string_view kNumberMark = "\x7f";

std::string with_python_numbers_quoted(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (in_string && text[i] == '\\') {
      quoted += text.substr(i++, 2);
      continue;
    }
    in_string ^= text[i] == '"';
    std::string_view word;
    for (const std::string_view known : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.substr(i).starts_with(known)) word = known;
    }
    if (word.empty()) {
      quoted += text[i];
    } else {
      quoted += fmt::format("\"{}{}\"", kNumberMark, word);
      i += word.size() - 1;
    }
  }
  return quoted;
}

/// Receives the parser's events. Values wait on one stack until their container closes, so that
/// each container is allocated once.
class JsonBuilder {
 public:
  explicit JsonBuilder(Json::Rewrite rewrite) : rewrite_(rewrite) {}

  bool null() { return push({}); }
  bool boolean(bool value) { return push(Json::boolean(value)); }
  bool number_integer(int64_t value) { return push(Json::of(static_cast<double>(value))); }
  bool number_unsigned(uint64_t value) { return push(Json::of(static_cast<double>(value))); }
  bool number_float(double value, const std::string& /*text*/) {
    return push({.kind = Json::Kind::number, .number = value, .written_as_float = true});
  }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool string(const std::string& text) {
    if (!text.starts_with(kNumberMark)) return push(Json::of(text));
    return push(Json::of(std::strtod(text.c_str() + kNumberMark.size(), nullptr)));
  }
  bool key(const std::string& text) {
    keys_.push_back(text);
    return true;
  }
  bool start_array(size_t /*size*/) { return start(); }
  bool start_object(size_t /*size*/) { return start(); }
  bool end_array() { return push(Json::array(finish())); }
  bool end_object() {
    Json object = Json::object();
    object.items = finish();
    object.keys = pop(keys_, keys_.size() - object.items.size());
    return push(rewrite_ ? rewrite_(std::move(object)) : std::move(object));
  }
  static bool parse_error(size_t position, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    fail("the JSON is damaged or cut short near byte {}. Save or download the file again",
         position);
  }

  Json result() { return std::move(values_.front()); }

 private:
  template <class Item>
  static std::vector<Item> pop(std::vector<Item>& stack, size_t first) {
    std::vector<Item> top(std::move_iterator(stack.begin() + first),
                          std::move_iterator(stack.end()));
    stack.resize(first);
    return top;
  }
  bool push(Json value) {
    if (++count_ > limits::kConfigValues) {
      fail("the model's description is past the limit of {} values", limits::kConfigValues);
    }
    values_.push_back(std::move(value));
    return true;
  }
  bool start() {
    // A nested model is three levels of JSON, and a layer's settings add a few.
    if (std::ssize(starts_) > 4 * limits::kModelNesting) {
      fail("the model's description is nested past the limit of {} models", limits::kModelNesting);
    }
    starts_.push_back(values_.size());
    return true;
  }
  std::vector<Json> finish() {
    const size_t first = starts_.back();
    starts_.pop_back();
    return pop(values_, first);
  }

  Json::Rewrite rewrite_;
  std::vector<Json> values_;
  std::vector<std::string> keys_;
  std::vector<size_t> starts_;
  int64_t count_ = 0;
};

}  // namespace

Json Json::parse(std::string_view text, Rewrite rewrite) {
  if (std::ssize(text) > limits::kConfigBytes) {
    fail("the model's description is past the limit of {} bytes", limits::kConfigBytes);
  }
  std::string quoted;
  if (text.find("NaN") != text.npos || text.find("Infinity") != text.npos) {
    text = quoted = with_python_numbers_quoted(text);
  }
  JsonBuilder builder(rewrite);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return builder.result();
}

}  // namespace cnnscope
