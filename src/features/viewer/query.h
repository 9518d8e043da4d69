#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cnnscope/viewer.h"
#include "core/error.h"
#include "core/text.h"

namespace cnnscope {

/// What the user has changed on the page.
struct PageChanges {
  /// By a layer's number, the channels that are switched off.
  std::map<int64_t, std::vector<int64_t>> zero = {};
  std::vector<std::array<double, 4>> masks = {};

  bool operator==(const PageChanges&) const = default;
};

/// Reads the arguments of a question. One that is missing or malformed is a UsageError.
class QueryReader {
 public:
  explicit QueryReader(const Viewer::Query& query) : query_(query) {}

  bool has(const std::string& key) const { return query_.contains(key); }
  std::string text(const std::string& key) const {
    return has(key) ? query_.find(key)->second : "";
  }
  int64_t number(const std::string& key) const { return list(key, text(key), ',', 1)[0]; }
  std::optional<int64_t> optional_number(const std::string& key) const {
    return has(key) ? std::optional(number(key)) : std::nullopt;
  }
  /// `count` numbers between commas, or with 0, any number of them.
  std::vector<int64_t> numbers(const std::string& key, size_t count = 0) const {
    return list(key, text(key), ',', count);
  }

  /// Each is LAYER:CHANNEL, or a stroke of X0,Y0,X1,Y1 with spaces between them.
  PageChanges changes() const {
    PageChanges changes;
    const std::string all = text("changes");
    for (const std::string_view change : words(all, ';')) {
      if (change.find(':') != std::string_view::npos) {
        const std::vector<int64_t> place = list("changes", change, ':', 2);
        changes.zero[place[0]].push_back(place[1]);
        continue;
      }
      for (const std::string_view mask : words(change))
        std::ranges::copy(list("changes", mask, ',', 4), changes.masks.emplace_back().begin());
    }
    return changes;
  }

 private:
  static std::vector<int64_t> list(const std::string& key, std::string_view text, char separator,
                                   size_t count) {
    std::vector<int64_t> numbers;
    for (const std::string_view word : words(text, separator)) {
      const char* last = word.data() + word.size();
      const auto [end, error] = std::from_chars(word.data(), last, numbers.emplace_back());
      if (error != std::errc() || end != last)
        fail<UsageError>("'{}' holds '{}', which is not a whole number", key, word);
    }
    if (count > 0 && numbers.size() != count)
      fail<UsageError>("'{}' needs {}", key, counted(static_cast<int64_t>(count), "whole number"));
    return numbers;
  }

  const Viewer::Query& query_;
};

}  // namespace cnnscope
