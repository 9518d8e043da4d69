#include "model/labels.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "cnnscope/predictions.h"
#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/mistaken_file.h"

namespace cnnscope {
namespace {

using NumberedLabels = std::vector<std::pair<int64_t, std::string>>;

std::string_view without_edges(std::string_view text, std::string_view edges = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(edges), text.size()));
  return text.substr(0, text.find_last_not_of(edges) + 1);
}

std::string unquoted_label(std::string_view text) {
  text = without_edges(text);
  const bool quoted =
      text.size() > 1 && text[0] == text.back() && (text[0] == '"' || text[0] == '\'');
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

std::optional<int64_t> class_number(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);  // as pandas writes a column with gaps
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) return std::nullopt;
  return number;
}

/// The names by their numbers, if those count up from 0 or 1 with none missing.
std::optional<Labels> in_numbered_order(NumberedLabels numbered) {
  std::sort(numbered.begin(), numbered.end());
  if (numbered.empty() || numbered[0].first > 1) return std::nullopt;
  Labels labels;
  for (const auto& [number, name] : numbered) {
    if (number != numbered[0].first + std::ssize(labels)) return std::nullopt;
    labels.push_back(name);
  }
  return labels;
}

constexpr std::string_view kColumnSeparators = "\t,;|";

/// For lines such as "0 cat", "0: cat" and "0,cat", or with `name_first` "cat,0". There a space
/// will not do, as "class 0" is a name.
std::optional<Labels> from_numbered_lines(std::span<const std::string_view> lines,
                                          bool name_first) {
  constexpr std::string_view kSeparators = " \t,;:|";
  NumberedLabels numbered;
  for (const std::string_view line : lines) {
    const size_t cut =
        name_first ? line.find_last_of(kSeparators.substr(1)) : line.find_first_of(kSeparators);
    if (cut == std::string_view::npos) return std::nullopt;
    const std::string_view before = line.substr(0, cut);
    const std::string_view after = line.substr(cut + 1);
    const std::optional<int64_t> number = class_number(unquoted_label(name_first ? after : before));
    if (!number) return std::nullopt;
    numbered.emplace_back(*number,
                          unquoted_label(without_edges(name_first ? before : after, kSeparators)));
  }
  return in_numbered_order(std::move(numbered));
}

/// The pieces between any of `separators` that are not blank.
std::vector<std::string_view> label_pieces(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t cut = std::min(text.find_first_of(separators), text.size());
    if (const auto piece = without_edges(text.substr(0, cut)); !piece.empty())
      pieces.push_back(piece);
    text.remove_prefix(std::min(cut + 1, text.size()));
  }
  return pieces;
}

/// Numbers and names, under a heading and a few lines of title if it has them.
std::optional<Labels> from_table(std::vector<std::string_view> lines) {
  constexpr size_t kMostLinesAbove = 6;
  // A spreadsheet saves an empty row as its separators. In a plain list, "," may be a class.
  std::erase_if(lines, [](auto line) { return label_pieces(line, kColumnSeparators).empty(); });
  for (size_t above = 0; above <= kMostLinesAbove && (above == 0 || above + 1 < lines.size());
       ++above) {
    const size_t columns =
        above == 0 ? 0 : label_pieces(lines[above - 1], kColumnSeparators).size();
    if (above > 1 && columns < 2) continue;
    for (const bool name_first : {false, true}) {
      std::optional<Labels> labels =
          from_numbered_lines(std::span(lines).subspan(above), name_first);
      if (labels && columns > 2) {
        fail("this table has more than two columns. Keep only the classes' numbers and names");
      }
      if (labels) return labels;
    }
  }
  return std::nullopt;
}

Labels from_lines(std::string_view text) {
  std::vector<std::string_view> lines = label_pieces(text, "\r\n");
  if (lines.size() == 1) lines = label_pieces(text, ",");
  if (auto labels = from_table(lines)) return *labels;
  Labels labels;
  for (const std::string_view line : lines) {
    const bool wordnet =
        line.size() > 10 && line[0] == 'n' && class_number(line.substr(1, 8)) && line[9] == ' ';
    labels.push_back(unquoted_label(wordnet ? line.substr(10) : line));
  }
  return labels;
}

/// Python prints a list or dictionary with single quotes and bare keys, and allows a last comma.
std::string python_as_json(std::string_view text) {
  std::string json;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"' || letter == '\'') {
      json += '"';
      for (++i; i < text.size() && text[i] != letter; ++i) {
        const bool escaped = text[i] == '\\' && i + 1 < text.size();
        if (escaped) ++i;
        if (text[i] == '"' || (escaped && text[i] != '\'')) json += '\\';
        json += text[i];
      }
      if (i < text.size()) json += '"';
    } else if (letter == ':' && !json.ends_with('"')) {
      json.insert(json.find_last_not_of("0123456789") + 1, "\"") += "\":";
    } else if (std::string_view(" \t\r\n").find(letter) == std::string_view::npos) {
      if ((letter == ']' || letter == '}') && json.ends_with(',')) json.pop_back();
      json += letter;
    }
  }
  return json;
}

[[noreturn]] void fail_as_not_labels() {
  fail(
      "this is not a list of class names. Write [\"cat\", \"dog\"], or {{\"0\": \"cat\", \"1\": "
      "\"dog\"}} with no number missing, or one name on each line");
}

std::string label_of(const nlohmann::json& entry) {
  // Keras's ImageNet index gives each class as [WordNet id, name].
  const nlohmann::json& name = entry.is_array() && !entry.empty() ? entry.back() : entry;
  if (!name.is_string() && !name.is_number()) fail_as_not_labels();
  return name.is_string() ? name.get<std::string>() : name.dump();
}

constexpr const char* kLabelKeys[] = {"id2label",    "labels", "label_names",
                                      "class_names", "names",  "classes"};

Labels from_json(std::string_view text) {
  const nlohmann::json whole = nlohmann::json::parse(python_as_json(text), nullptr, false);
  const nlohmann::json* list = &whole;
  for (const char* key : kLabelKeys) {
    if (list == &whole && whole.contains(key) && whole[key].is_structured()) list = &whole[key];
  }
  if (!list->is_structured()) fail_as_not_labels();
  NumberedLabels numbered;
  for (const auto& [key, value] : list->items()) {
    // Keras's class_indices go from name to number.
    const bool by_name = list->is_object() && value.is_number_unsigned();
    const std::optional<int64_t> number = class_number(by_name ? value.dump() : key);
    if (!number) fail_as_not_labels();
    numbered.emplace_back(*number, by_name ? key : label_of(value));
  }
  const std::optional<Labels> labels = in_numbered_order(std::move(numbered));
  if (!labels) fail_as_not_labels();
  return *labels;
}

}  // namespace

Labels parse_labels(std::string_view text) {
  if (std::ssize(text) > limits::kConfigBytes || text.find('\0') != std::string_view::npos) {
    fail("this is not UTF-8 text of at most {} MB. Save the class names as that",
         limits::kConfigBytes >> 20);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = without_edges(text);
  if (text.empty()) fail_as_not_labels();
  return text[0] == '[' || text[0] == '{' ? from_json(text) : from_lines(text);
}

Labels read_labels(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    const auto file = MappedFile::open(path);
    refuse_mistaken_file(file->text());
    return parse_labels(file->text());
  });
}

ClassNames::ClassNames(const Model& model, const std::filesystem::path& labels_file)
    : file(labels_file) {
  if (!file.empty()) names = read_labels(file);
  for (const char* key : kLabelKeys) {
    const auto entry = model.metadata().find(key);
    try {
      if (names.empty() && entry != model.metadata().end()) names = parse_labels(entry->second);
    } catch (const Error&) {
      // Metadata is free-form, so an entry of this name may be about something else.
    }
  }
}

std::optional<Labels> labels_for(Labels labels, int64_t classes) {
  constexpr int64_t kImageNet = 1000;
  if (classes == kImageNet && labels.size() == kImageNet + 1) labels.erase(labels.begin());
  if (classes == kImageNet + 1 && labels.size() == kImageNet)
    labels.insert(labels.begin(), "background");
  if (std::ssize(labels) != classes) return std::nullopt;
  return labels;
}

}  // namespace cnnscope
