#include "model/labels.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/mistaken_file.h"
#include "core/text.h"
#include "formats/parse_yaml.h"
#include "model/head.h"

namespace cnnscope {
namespace {

#include "model/class_names.inc"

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

/// Without case, and with spaces for the underscores of names such as "tiger_cat".
std::string folded_label(std::string_view label) {
  std::string folded(without_edges(label));
  for (char& letter : folded)
    letter = letter == '_' ? ' ' : static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return folded;
}

/// In "1 star", "2 stars" and in "class 0", "class 1", only the numbers tell the names apart.
bool mostly_one_word(const NumberedLabels& numbered) {
  std::map<std::string, size_t> uses;
  return std::ranges::any_of(numbered, [&](const auto& entry) {
    std::string word = folded_label(entry.second);
    if (word.ends_with('s')) word.pop_back();
    const size_t count = ++uses[word];
    return count > 1 && 2 * count >= numbered.size();
  });
}

/// For lines such as "0 cat", "0: cat" and "0,cat", or with `name_first` "cat 0" and "cat,0".
std::optional<Labels> from_numbered_lines(std::span<const std::string_view> lines,
                                          bool name_first) {
  constexpr std::string_view kSeparators = " \t,;:|";
  NumberedLabels numbered;
  bool only_spaces = true;
  for (const std::string_view line : lines) {
    const size_t cut =
        name_first ? line.find_last_of(kSeparators) : line.find_first_of(kSeparators);
    if (cut == std::string_view::npos) return std::nullopt;
    const std::string_view before = line.substr(0, cut);
    const std::string_view after = line.substr(cut + 1);
    const std::optional<int64_t> number = class_number(unquoted_label(name_first ? after : before));
    if (!number) return std::nullopt;
    const std::string_view rest = name_first ? before : after;
    const std::string_view name = without_edges(rest, kSeparators);
    only_spaces = only_spaces && line[cut] == ' ' && name == without_edges(rest);
    numbered.emplace_back(*number, unquoted_label(name));
  }
  if (only_spaces && mostly_one_word(numbered)) return std::nullopt;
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

std::optional<Labels> from_document(const nlohmann::json& whole) {
  const nlohmann::json* list = &whole;
  for (const char* key : kLabelKeys) {
    if (list == &whole && whole.contains(key) && whole[key].is_structured()) list = &whole[key];
  }
  if (!list->is_structured()) return std::nullopt;
  NumberedLabels numbered;
  for (const auto& [key, value] : list->items()) {
    // Keras's class_indices go from name to number.
    const bool by_name = list->is_object() && value.is_number_unsigned();
    const std::optional<int64_t> number = class_number(by_name ? value.dump() : key);
    if (!number) return std::nullopt;
    numbered.emplace_back(*number, by_name ? key : label_of(value));
  }
  return in_numbered_order(std::move(numbered));
}

Labels parse_labels(std::string_view text, bool is_yaml = false) {
  if (std::ssize(text) > limits::kConfigBytes || text.find('\0') != std::string_view::npos) {
    fail("this is not UTF-8 text of at most {} MB. Save the class names as that",
         limits::kConfigBytes >> 20);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const std::string_view body = without_edges(text);
  if (body.empty()) fail_as_not_labels();
  std::optional<Labels> labels;
  if (!is_yaml && (body[0] == '[' || body[0] == '{')) {
    labels = from_document(nlohmann::json::parse(python_as_json(body), nullptr, false));
  } else if (is_yaml || body.starts_with("names:") || body.find("\nnames:") != body.npos) {
    labels = from_document(parse_yaml(text));
    if (!labels) labels = from_table(label_pieces(body, "\r\n"));
  } else {
    labels = from_lines(body);
  }
  if (!labels) fail_as_not_labels();
  return *labels;
}

}  // namespace

Labels read_labels(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    const auto file = MappedFile::open(path);
    refuse_mistaken_file(file->text());
    return parse_labels(file->text(), path.extension() == ".yaml" || path.extension() == ".yml");
  });
}

ClassNames::ClassNames(const Model& model, const LabelSource& source)
    : are_given(source != LabelSource()) {
  if (are_given) {
    const auto* path = std::get_if<std::filesystem::path>(&source);
    if (path) file = *path;
    names = path ? read_labels(file) : std::get<Labels>(source);
    return;
  }
  for (const char* key : kLabelKeys) {
    const auto entry = model.metadata().find(key);
    try {
      if (names.empty() && entry != model.metadata().end()) names = parse_labels(entry->second);
    } catch (const Error&) {
      // Metadata is free-form, so an entry of this name may be about something else.
    }
  }
}

void ClassNames::fail_to_fit(std::string_view counts) const {
  fail("{}: holds {} class names, and {} classes. Give one name for each, in order",
       file.empty() ? option("labels") : file.string(), names.size(), counts);
}

std::optional<Labels> labels_for(Labels labels, int64_t classes) {
  constexpr int64_t kImageNet = 1000;
  if (classes == kImageNet && labels.size() == kImageNet + 1) labels.erase(labels.begin());
  if (classes == kImageNet + 1 && labels.size() == kImageNet)
    labels.insert(labels.begin(), "background");
  if (std::ssize(labels) != classes) return std::nullopt;
  return labels;
}

std::optional<AssumedNames> assumed_names(Task task, int64_t classes) {
  const bool detects = task == Task::boxes;
  if (!detects && task != Task::classes) return std::nullopt;
  const std::vector<std::string_view> names = label_pieces(!detects        ? kImageNetNames
                                                           : classes == 80 ? kCoco80Names
                                                                           : kCoco91Names,
                                                           "|");
  std::optional<Labels> labels = labels_for({names.begin(), names.end()}, classes);
  if (!labels) return std::nullopt;
  return AssumedNames{detects ? "COCO" : "ImageNet", std::move(*labels)};
}

int64_t class_named(const Labels& labels, std::string_view name) {
  constexpr size_t kMostListed = 8;
  if (labels.empty()) {
    fail<UsageError>("no class is called '{}', as these have no names. Give a number, or {}", name,
                     option("labels"));
  }
  const std::string wanted = folded_label(name);
  int64_t found = 0;
  std::vector<std::string> matching, containing, synonyms;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const std::string label = folded_label(labels[i]);
    const std::vector<std::string_view> own = label_pieces(label, ",");
    synonyms.insert(synonyms.end(), own.begin(), own.end());
    const bool matches = label == wanted || std::ranges::count(own, wanted) > 0;
    if (matches) found = i;
    if (matches || std::ranges::count(label_pieces(label, " ,-"), wanted) > 0)
      (matches ? matching : containing).push_back(fmt::format("{} ({})", i, labels[i]));
  }
  if (matching.size() == 1) return found;
  if (!matching.empty()) {
    fail<UsageError>("several classes are called '{}'. Give the number of one: {}", name,
                     first_few(matching, kMostListed));
  }
  const std::string hint = containing.empty()
                               ? suggestion(wanted, synonyms)
                               : ". These have that word: " + first_few(containing, kMostListed);
  fail<UsageError>("no class is called '{}'{}", name,
                   hint.empty() ? ". The names are " + first_few(labels, kMostListed) : hint);
}

}  // namespace cnnscope
