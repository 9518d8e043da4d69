#include "core/json_value.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace cnnscope {
namespace {

const Json& null_json() {
  static const Json null;
  return null;
}

}  // namespace

bool Json::is_integer() const {
  // The bound keeps sums and products of a few such numbers inside 64 bits.
  return is_number() && std::abs(number) <= 0x1p31 && number == std::floor(number);
}

int Json::find(std::string_view key) const {
  const auto found = std::find(keys.begin(), keys.end(), key);
  return found == keys.end() ? -1 : static_cast<int>(found - keys.begin());
}

const Json& Json::operator[](std::string_view key) const {
  const int index = find(key);
  return index < 0 ? null_json() : items[index];
}

const Json& Json::at(size_t index) const {
  return is_array() && index < items.size() ? items[index] : null_json();
}

void Json::add(std::string key, Json value) {
  if (!is_object()) *this = object();
  keys.push_back(std::move(key));
  items.push_back(std::move(value));
}

Json Json::take(std::string_view key) {
  const int index = find(key);
  if (index < 0) return {};
  Json value = std::move(items[index]);
  items.erase(items.begin() + index);
  keys.erase(keys.begin() + index);
  return value;
}

std::vector<const Json*> Json::ordered_items() const {
  std::vector<const Json*> ordered;
  ordered.reserve(items.size());
  for (const Json& item : items) ordered.push_back(&item);
  if (is_object()) {
    std::sort(ordered.begin(), ordered.end(), [&](const Json* a, const Json* b) {
      return keys[a - items.data()] < keys[b - items.data()];
    });
  }
  return ordered;
}

std::string Json::brief() const {
  constexpr size_t kLongest = 60;
  if (is_null()) return "None";
  if (kind == Kind::boolean) return is_true() ? "True" : "False";
  if (is_number()) return fmt::format("{}", number);
  if (is_string()) return fmt::format("'{}'", text.substr(0, kLongest));
  if (is_tensor()) return "a tensor";
  if (is_object()) return has("class_name") ? (*this)["class_name"].brief() : "{...}";
  std::string list;
  for (const Json& item : items) {
    if (list.size() > kLongest) return "(" + list + ", ...)";
    list += (list.empty() ? "" : ", ") + item.brief();
  }
  return "(" + list + ")";
}

}  // namespace cnnscope
