#include "features/maps/folder.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/maps/pages.h"
#include "media/encode_png.h"
#include "media/signature.h"

namespace cnnscope {

namespace fs = std::filesystem;

bool written_by_us(const fs::path& file) {
  std::error_code ignored;
  if (is_symlink(file, ignored)) return false;
  const std::string start = file_signature(file);
  return start.starts_with(kManifestStart) || start.starts_with(kIndexStart) || is_own_png(start);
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

bool holds_maps(const fs::path& folder) { return written_by_us(folder / kManifestFile); }

MapsFolder::MapsFolder(fs::path path, std::vector<std::string> names,
                       const std::set<fs::path>& inputs)
    : path_(std::move(path)), inputs_(inputs) {
  std::error_code error;
  for (fs::path part = path_; !part.empty() && !exists(symlink_status(part, error));
       part = part.parent_path()) {
    created_.push_back(part);
  }
  create_directories(path_, error);
  if (error)
    fail("{}: cannot be made a folder: {}. Choose another", path_.string(), error.message());
  names.insert(names.end(), {kManifestFile, kIndexFile});
  for (const std::string& name : names) {
    files_[name] = nullptr;
    const fs::path file = path_ / name;
    if (!exists(symlink_status(file, error))) continue;
    if (is_input(file)) {
      fail<UsageError>("{}: this is one of the inputs. Choose another output folder",
                       file.string());
    }
    if (!written_by_us(file)) {
      fail<UsageError>(
          "{}: cnnscope did not write this, and will not replace it. Move it, or choose "
          "another output folder",
          file.string());
    }
  }
}

MapsFolder::~MapsFolder() {
  files_.clear();
  std::error_code not_empty;
  for (const fs::path& folder : created_) fs::remove(folder, not_empty);
}

OutputFile& MapsFolder::open(const std::string& name) {
  return *(files_.at(name) = std::make_unique<OutputFile>(path_ / name));
}

void MapsFolder::commit(const std::set<std::string>& kept) {
  for (const auto& entry : files_) entry.second->close();
  // Removing first is also quicker: a rename over a file makes ext4 write the new one out at once.
  remove_listed(path_, kept);
  for (const auto& entry : files_) {
    if (entry.first != kManifestFile) entry.second->commit();
  }
  files_.at(kManifestFile)->commit();
  created_.clear();
}

bool MapsFolder::is_input(const fs::path& file) const {
  const auto same_name = [&](const fs::path& input) { return input.filename() == file.filename(); };
  std::error_code ignored;
  return std::ranges::any_of(inputs_, same_name) && inputs_.contains(canonical(file, ignored));
}

void MapsFolder::remove_listed(const fs::path& folder, const std::set<std::string>& kept) const {
  if (!holds_maps(folder)) return;
  std::vector<std::string> names =
      names_in_manifest(MappedFile::open(folder / kManifestFile)->text());
  names.insert(names.end(), {kIndexFile, kManifestFile});
  parallel_for(std::ssize(names), [&](int64_t i) {
    const std::string& name = names[i];
    if (name.empty() || name[0] == '.' || name.find('/') != std::string::npos ||
        kept.contains(name))
      return;
    const fs::path listed = folder / name;
    std::error_code ignored;
    const bool subfolder = folder == path_ && is_directory(symlink_status(listed, ignored));
    if (subfolder) remove_listed(listed, {});
    // A folder goes only if that left it empty.
    if (subfolder || (written_by_us(listed) && !is_input(listed))) fs::remove(listed, ignored);
  });
}

}  // namespace cnnscope
