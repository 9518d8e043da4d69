// How the model's answers compare with the folders that the pictures lie in.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>
#include <set>

#include "cnnscope/scan_result.h"
#include "core/error.h"
#include "core/text.h"

namespace cnnscope {
namespace {

#include "features/scan/imagenet_ids.inc"

/// For each folder, the model's class, or -1.
using ClassNumbers = std::vector<int32_t>;

struct ClassMatch {
  ClassNumbers numbers;
  const char* how;
  bool is_guess = false;
};

/// Without case, spaces or punctuation.
std::string name_key(std::string_view name) {
  std::string key;
  for (const char letter : name) {
    const auto byte = static_cast<uint8_t>(letter);
    if (byte >= 128 || std::isalnum(byte) != 0) key += static_cast<char>(std::tolower(byte));
  }
  return key;
}

/// From the strictest: the name, its key, those of its synonyms, and their plurals.
std::vector<std::vector<std::string>> spellings_of(const std::string& name) {
  std::vector<std::vector<std::string>> spellings = {{name}, {name_key(name)}, {}, {}};
  for (const std::string_view synonym : words(name, ',')) {
    const std::string key = name_key(synonym);
    if (key.empty()) continue;
    spellings[2].push_back(key);
    spellings[3].insert(spellings[3].end(), {key, key + "s", key + "es"});
    if (key.ends_with('y')) spellings[3].push_back(key.substr(0, key.size() - 1) + "ies");
  }
  return spellings;
}

ClassNumbers by_names(const std::vector<std::string>& folders,
                      const std::vector<std::string>& labels) {
  std::map<std::pair<size_t, std::string>, std::set<int32_t>> known;
  for (int32_t k = 0; k < std::ssize(labels); ++k) {
    const auto spellings = spellings_of(labels[k]);
    for (size_t level = 0; level < spellings.size(); ++level) {
      for (const std::string& key : spellings[level]) known[{level, key}].insert(k);
    }
  }
  ClassNumbers numbers;
  for (const std::string& folder : folders) {
    const auto spellings = spellings_of(folder);
    std::set<int32_t> found;
    for (size_t level = 0; level < spellings.size() && found.empty(); ++level) {
      for (const std::string& key : spellings[level]) {
        const auto entry = known.find({level, key});
        if (!key.empty() && entry != known.end())
          found.insert(entry->second.begin(), entry->second.end());
      }
    }
    numbers.push_back(found.size() == 1 ? *found.begin() : -1);
  }
  return numbers;
}

/// For names such as "n01440764" and "n01440764-tench".
ClassNumbers by_imagenet_ids(const std::vector<std::string>& folders, int64_t classes) {
  const std::vector<std::string_view> ids = words(kImageNetIds, '|');
  const int64_t background = classes - std::ssize(ids);
  ClassNumbers numbers(folders.size(), -1);
  for (size_t i = 0; i < folders.size() && (background == 0 || background == 1); ++i) {
    const auto found = std::ranges::find(ids, std::string_view(folders[i]).substr(0, 9));
    if (found != ids.end()) numbers[i] = static_cast<int32_t>(found - ids.begin() + background);
  }
  return numbers;
}

ClassNumbers by_numbers(const std::vector<std::string>& folders, int64_t classes, int shift) {
  ClassNumbers numbers;
  for (const std::string& folder : folders) {
    uint16_t number = 0;
    const auto [end, error] = std::from_chars(folder.data(), folder.data() + folder.size(), number);
    const bool fits = error == std::errc() && *end == '\0' && number + shift < classes;
    numbers.push_back(fits ? number + shift : -1);
  }
  return numbers;
}

/// Each folder has a class of its own, or else each class has a folder and the rest are extra.
bool is_complete(ClassNumbers numbers, int64_t classes) {
  const bool has_extra = std::erase(numbers, -1) > 0;
  return std::set(numbers.begin(), numbers.end()).size() == numbers.size() &&
         (!has_extra || std::ssize(numbers) == classes);
}

int64_t count_right(const DataSet& data, const ClassNumbers& numbers) {
  return std::ranges::count_if(data.pictures, [&](const ScanPicture& picture) {
    return picture.label >= 0 && picture.predicted >= 0 &&
           picture.predicted == numbers[picture.label];
  });
}

std::optional<ClassMatch> match_classes(const DataSet& data, const ScanClassifier& model) {
  const std::vector<std::string>& folders = data.classes;
  const ClassNumbers named = by_names(folders, model.labels);
  if (is_complete(named, model.classes)) {
    return ClassMatch{named,
                      model.are_assumed ? "by ImageNet's names, which are assumed" : "by name"};
  }
  if (ClassNumbers ids = by_imagenet_ids(folders, model.classes); is_complete(ids, model.classes))
    return ClassMatch{ids, "by ImageNet's WordNet numbers"};

  const bool counts_agree = std::ssize(folders) == model.classes;
  std::vector<ClassMatch> guesses = {{by_numbers(folders, model.classes, 0), "as class numbers"}};
  if (counts_agree)
    guesses.push_back({by_numbers(folders, model.classes, -1), "as class numbers from 1"});
  if (model.classes == 1001) {
    guesses.push_back(
        {by_numbers(folders, model.classes, 1), "as class numbers after a background class"});
  }
  // Real names that no folder has say that these are other classes, or in another order. "LABEL_0"
  // and "Class 1" say nothing.
  const bool has_real_names =
      !model.are_assumed && std::ranges::any_of(model.labels, [](const std::string& label) {
        return label.find_first_of("0123456789") == std::string::npos;
      });
  ClassNumbers in_order(folders.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (counts_agree && (!has_real_names || std::ranges::max(named) >= 0) &&
      std::ranges::equal(named, in_order, [](int32_t a, int32_t b) { return a < 0 || a == b; })) {
    guesses.push_back(
        {in_order, "in alphabetical order, as Keras and torchvision number them", true});
  }
  std::erase_if(guesses, [&](const ClassMatch& guess) {
    // A few folders with numbers for names may be batches or days.
    return !is_complete(guess.numbers, model.classes) ||
           (std::ssize(folders) < model.classes && count_right(data, guess.numbers) == 0);
  });
  if (guesses.empty()) return {};
  // Training puts folder "10" before "2", or after it. The model's answers tell which.
  return *std::ranges::max_element(
      guesses, {}, [&](const ClassMatch& guess) { return count_right(data, guess.numbers); });
}

Note why_unmatched(const DataSet& data, const ScanClassifier& model) {
  const ClassNumbers named = by_names(data.classes, model.labels);
  std::vector<std::string> unknown;
  for (size_t i = 0; i < named.size(); ++i) {
    if (named[i] < 0 || std::ranges::count(named, named[i]) > 1)
      unknown.push_back("'" + data.classes[i] + "'");
  }
  return {
      fmt::format("no accuracy: the folders cannot be matched to the model's {} classes ({}). "
                  "Name each for one class, or give the classes' names in order with {}",
                  model.classes, first_few(unknown, 3), option("labels"))};
}

void count_answers(const DataSet& data, Evaluation& result) {
  std::map<int32_t, int32_t> columns;
  for (size_t i = 0; i < result.numbers.size(); ++i) {
    if (result.numbers[i] < 0) continue;
    columns[result.numbers[i]] = static_cast<int32_t>(result.columns.size());
    result.columns.push_back(result.numbers[i]);
  }
  result.sizes.resize(columns.size());
  for (int32_t i = 0; i < std::ssize(data.pictures); ++i) {
    const ScanPicture& picture = data.pictures[i];
    const int32_t truth = result.true_class(picture);
    if (truth < 0) continue;
    ++result.judged;
    ++result.sizes[columns[truth]];
    if (picture.predicted != truth) result.mistakes.push_back(i);
    if (picture.predicted < 0) continue;
    const auto [column, is_new] = columns.try_emplace(picture.predicted, columns.size());
    if (is_new) result.columns.push_back(picture.predicted);
    ++result.confusion[{columns[truth], column->second}];
  }
  std::ranges::stable_sort(result.mistakes, std::greater(),
                           [&](int32_t i) { return data.pictures[i].probability; });
}

}  // namespace

int32_t Evaluation::true_class(const ScanPicture& picture) const {
  const bool is_known =
      !numbers.empty() && picture.label >= 0 && picture.state == ScanPicture::State::scanned;
  return is_known ? numbers[picture.label] : -1;
}

std::string Evaluation::name(int32_t number) const {
  if (number < 0) return {};
  const auto found = names.find(number);
  return found == names.end() ? std::to_string(number) : found->second;
}

Evaluation Scan::evaluation() const {
  Evaluation result;
  for (int32_t k = 0; k < std::ssize(classifier.labels); ++k)
    result.names[k] = classifier.labels[k];
  if (!classifier.exists() || data.classes.empty()) return result;
  const std::optional<ClassMatch> match = match_classes(data, classifier);
  if (!match) {
    result.notes = {why_unmatched(data, classifier)};
    return result;
  }
  result.numbers = match->numbers;
  result.matching = match->how;
  std::vector<std::string> extra;
  for (size_t i = 0; i < data.classes.size(); ++i) {
    if (result.numbers[i] >= 0) result.names[result.numbers[i]] = data.classes[i];
    if (result.numbers[i] < 0) extra.push_back("'" + data.classes[i] + "'");
  }
  count_answers(data, result);
  if (!extra.empty()) {
    result.notes.push_back(
        {"left out of the accuracy, as no class of the model: " + first_few(extra, 3)});
  }
  if (match->is_guess && result.judged > 0 && result.accuracy() * classifier.classes < 1) {
    result.notes.push_back(
        {fmt::format("the accuracy is below chance, so the model's classes may be in another "
                     "order. Give their names with {}",
                     option("labels")),
         Note::Kind::guess});
  }
  return result;
}

}  // namespace cnnscope
