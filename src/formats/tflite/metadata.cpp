// What a file says beside its graph: in the entry TFLITE_METADATA, and in a zip at its end.
#include "core/error.h"
#include "core/input_limits.h"
#include "core/json.h"
#include "core/zip.h"
#include "formats/parse_yaml.h"
#include "formats/tflite/model_file.h"

namespace cnnscope::tflite {
namespace {

using Entries = std::map<std::string, std::string>;

/// The first of these files in the zip, wherever in it. Empty if there is none.
std::string appended_file(const MappedFile& file, std::span<const std::string_view> names) {
  const ZipArchive zip(file.bytes(), "");
  for (const std::string_view name : names) {
    zip_stat_t entry;
    if (zip_stat(zip.handle(), std::string(name).c_str(), ZIP_FL_NODIR, &entry) != 0) continue;
    return entry.size > limits::kConfigBytes ? "" : zip.start_of(entry, entry.size);
  }
  return "";
}

/// As Ultralytics writes them into ONNX files. Its JSON and its older Python are both YAML.
Entries ultralytics_entries(const MappedFile& file) {
  constexpr std::string_view kNames[] = {"metadata.json", "TFLITE_ULTRALYTICS_METADATA.json",
                                         "temp_meta.txt", "meta.txt"};
  const nlohmann::json document = parse_yaml(appended_file(file, kNames));
  Entries entries;
  if (!document.contains("names")) return entries;
  for (const auto& [key, value] : document.items()) {
    std::string& text = entries[key] =
        value.is_string() ? value.get<std::string>() : json_line(value);
    if (value.is_array() && key != "names") std::erase(text, '"');
    if (text == "true" || text == "false") text = text == "true" ? "True" : "False";
  }
  return entries;
}

/// Names in English come before identifiers, and before other languages.
std::string_view label_file(const schema::SubgraphFacts& facts) {
  std::string_view first;
  for (const auto* output : or_empty(facts.outputs())) {
    for (const auto* file : or_empty(output->files())) {
      using enum schema::FileKind;
      if (file->kind() != axis_labels && file->kind() != value_labels) continue;
      if (bytes_of(file->locale()).starts_with("en")) return bytes_of(file->name());
      if (first.empty()) first = bytes_of(file->name());
    }
    if (!first.empty()) break;
  }
  return first;
}

/// A line's place is its class, so a blank one must not be dropped.
std::string with_blanks_named(std::string_view lines) {
  std::string named;
  for (const char letter : lines.substr(0, lines.find_last_not_of("\r\n") + 1)) {
    if (letter == '\n' && (named.empty() || named.ends_with('\n'))) named += "???";
    if (letter != '\r') named += letter;
  }
  return named;
}

const schema::Normalization* normalization_in(const schema::SubgraphFacts& facts) {
  for (const auto* input : or_empty(facts.inputs())) {
    for (const auto* step : or_empty(input->steps())) {
      if (step->options_as_Normalization()) return step->options_as_Normalization();
    }
  }
  return nullptr;
}

void add_own_metadata(const ModelFile& model, const schema::Entry& entry, Entries& entries) {
  // A copy is aligned.
  const std::string bytes(model.buffer(entry.buffer()).substr(0, limits::kConfigBytes));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!verifier.VerifyBuffer<schema::Metadata>("M001")) return;
  const auto& subgraphs =
      or_empty(flatbuffers::GetRoot<schema::Metadata>(bytes.data())->subgraphs());
  if (subgraphs.size() == 0) return;
  if (const auto* stated = normalization_in(*subgraphs[0])) {
    const auto listed = [](const auto& list) {
      return std::vector<float>(list.begin(), list.end());
    };
    entries["TFLITE_METADATA"] =
        json_line(JsonRecord{{"mean", listed(or_empty(stated->mean()))},
                             {"std", listed(or_empty(stated->deviation()))}});
  }
  const std::string_view name = label_file(*subgraphs[0]);
  if (name.empty() || entries.contains("names")) return;
  entries["labels"] = with_blanks_named(appended_file(*model.file, {&name, 1}));
}

}  // namespace

Entries read_metadata(const ModelFile& model) {
  Entries entries;
  const auto if_readable = [](const auto& read) {
    try {
      read();
    } catch (const Error&) {
      // Most files have no zip, and a model runs without its metadata.
    }
  };
  if_readable([&] { entries = ultralytics_entries(*model.file); });
  for (const auto* entry : or_empty(model.stored->metadata())) {
    if (bytes_of(entry->name()) != "TFLITE_METADATA") continue;
    if_readable([&] { add_own_metadata(model, *entry, entries); });
    break;
  }
  return entries;
}

}  // namespace cnnscope::tflite
