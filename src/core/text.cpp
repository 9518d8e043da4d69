#include "core/text.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <numeric>
#include <vector>

#include "core/error.h"

namespace cnnscope {
namespace {

std::atomic<bool> as_flags = false;

/// The length of the character that `text` starts with, or 0 if it is not fit to show.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool valid = code >= kSmallest[length] && code <= 0x10ffff && (code >> 11) != 0x1b;
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool breaks_xml = code == 0xfffe || code == 0xffff;
  return valid && !reorders && !breaks_xml ? length : 0;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text, bool keep_lines) {
  std::string result;
  while (!text.empty()) {
    const size_t length = keep_lines && text[0] == '\n' ? 1 : printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  const std::string* nearest = nullptr;
  size_t best = typed.size() / 2 + 2;
  for (const std::string& name : known) {
    // A nested layer is often typed without its model's name.
    const bool is_tail = name.ends_with("/" + std::string(typed));
    const size_t distance = is_tail ? 0 : edit_distance(typed, name);
    if (distance < best) {
      best = distance;
      nearest = &name;
    }
  }
  return nearest ? fmt::format(". Did you mean '{}'?", *nearest) : "";
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string first_few(std::span<const std::string> names, size_t most) {
  const std::string text =
      fmt::format("{}", fmt::join(names.first(std::min(most, names.size())), ", "));
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

Shape parse_extents(std::string_view text) {
  Shape extents;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto [stop, error] = std::from_chars(next, end, extents.emplace_back());
    if (error != std::errc() || extents.back() < 1 ||
        (stop != end && *stop != 'x' && *stop != 'X')) {
      fail<UsageError>("'{}' is not a size. Write it like 224x224", text);
    }
    if (stop == end) return extents;
    next = stop;
  }
}

void name_options_as_flags() { as_flags = true; }
bool options_are_flags() { return as_flags; }

std::string option(std::string_view keyword, std::string_view value) {
  if (!as_flags) {
    return value.empty() ? fmt::format("`{}`", keyword) : fmt::format("`{}='{}'`", keyword, value);
  }
  std::string flag = fmt::format("--{}", keyword);
  std::ranges::replace(flag, '_', '-');
  const std::string_view quote = value.find_first_of("*( ") == value.npos ? "" : "'";
  return value.empty() ? flag : fmt::format("{0} {1}{2}{1}", flag, quote, value);
}

std::vector<std::string_view> words(std::string_view text, char separator) {
  std::vector<std::string_view> found;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

bool is_one_of(std::string_view word, std::string_view list, char separator) {
  const std::vector<std::string_view> known = words(list, separator);
  return std::find(known.begin(), known.end(), word) != known.end();
}

bool any_matches(std::span<const std::string> patterns, const std::string& name) {
  // Names may hold brackets or stars themselves, so a pattern also matches literally.
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

}  // namespace cnnscope
