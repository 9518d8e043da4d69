#include "media/own_files.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "cnnscope/scan_result.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "media/encode_png.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

/// A page lists addresses. No name of ours has a percent sign of its own.
std::string without_percent_codes(std::string name) {
  for (size_t at = name.find('%'); at != name.npos && at + 3 <= name.size();
       at = name.find('%', at + 1)) {
    uint8_t byte = 0;
    std::from_chars(&name[at + 1], &name[at + 3], byte, 16);
    name.replace(at, 3, 1, static_cast<char>(byte));
  }
  return name;
}

}  // namespace

Writer writer_of(const std::filesystem::path& file) {
  std::error_code ignored;
  const std::string start = is_symlink(file, ignored) ? "" : file_signature(file, 512);
  if (is_own_png(start.substr(0, 64))) return Writer::any_command;
  if (start.starts_with(kManifestStart) || start.starts_with(kMapsIndexStart)) return Writer::maps;
  const bool is_scans =
      start.starts_with(kScanMark) || start.starts_with(kChannelsHeading) ||
      start.starts_with(kHitsHeading) || start.starts_with(kPredictionsHeading) ||
      start.find(R"(<meta name="generator" content="cnnscope scan">)") != start.npos;
  return is_scans ? Writer::scan : Writer::someone_else;
}

bool holds_output(const std::filesystem::path& folder) {
  return std::ranges::any_of(
      std::array{kManifestFile, kIndexFile, kScanFile},
      [&](const char* name) { return writer_of(folder / name) != Writer::someone_else; });
}

std::vector<std::string> listed_names(const std::filesystem::path& folder, Writer writer) {
  const std::filesystem::path list = folder / (writer == Writer::maps ? kManifestFile : kIndexFile);
  if (writer_of(list) != writer) return {};
  const auto file = within(list.string(), [&] { return MappedFile::open(list); });
  const std::string_view text = file->text();
  // Both hold compact JSON, where a quotation mark inside a string has a backslash before it.
  constexpr std::array<std::string_view, 3> kKeys = {R"("file":")", R"("filters":")",
                                                     R"("folder":")"};
  std::vector<std::string> names;
  for (const std::string_view key : std::span(kKeys).first(writer == Writer::maps ? 3 : 1)) {
    for (size_t at = text.find(key); at != text.npos; at = text.find(key, at)) {
      at += key.size();
      const std::string name =
          without_percent_codes(std::string(text.substr(at, text.find('"', at) - at)));
      if (!name.empty() && name[0] != '.' && name.find('/') == name.npos) names.push_back(name);
    }
  }
  return names;
}

std::string safe_file_name(std::string_view name) {
  constexpr size_t kLongest = 120;
  std::string safe;
  for (const char letter : printable(name)) {
    const bool continues = (letter & 0xc0) == 0x80;
    if (safe.size() >= kLongest && !continues) break;
    const bool plain = (letter & 0x80) != 0 || std::isalnum(letter) != 0 || letter == '-' ||
                       (letter == '.' && !safe.empty() && !safe.ends_with('.'));
    if (plain) safe += letter;
    if (!plain && !safe.empty() && !safe.ends_with('_')) safe += '_';
  }
  safe.resize(safe.find_last_not_of("._") + 1);
  return safe.empty() ? "unnamed" : safe;
}

}  // namespace cnnscope
