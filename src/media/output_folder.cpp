#include "media/output_folder.h"

#include "core/error.h"
#include "core/threads.h"

namespace cnnscope {

namespace fs = std::filesystem;

OutputFolder::OutputFolder(fs::path path, Writer writer, std::vector<std::string> names,
                           const Inputs& inputs)
    : path_(std::move(path)), writer_(writer), names_(std::move(names)), inputs_(inputs) {
  std::error_code error;
  for (fs::path part = path_; !part.empty() && !exists(symlink_status(part, error));
       part = part.parent_path()) {
    created_.push_back(part);
  }
  create_directories(path_, error);
  if (error)
    fail("{}: cannot be made a folder: {}. Choose another", path_.string(), error.message());
  lock_.emplace(path_);
  check(path_, writer_, names_, inputs_);
  for (const std::string& name : names_) files_[name] = nullptr;
}

OutputFolder::~OutputFolder() {
  files_.clear();
  std::error_code not_empty;
  for (const fs::path& folder : created_) fs::remove(folder, not_empty);
}

void OutputFolder::check(const fs::path& path, Writer writer, std::span<const std::string> names,
                         const Inputs& inputs) {
  for (const std::string& name : names) {
    const fs::path file = path / name;
    std::error_code ignored;
    if (!exists(symlink_status(file, ignored))) continue;
    if (inputs.contains(identity_of(file))) {
      fail<UsageError>("{}: this is one of the inputs. Choose another output folder",
                       file.string());
    }
    const Writer earlier = writer_of(file);
    if (earlier == writer || (earlier == Writer::any_command && name.ends_with(".png"))) continue;
    fail<UsageError>(
        "{}: cnnscope{} did not write this, and will not replace it. Move it, or choose another "
        "output folder",
        file.string(),
        writer == Writer::maps   ? " maps"
        : writer == Writer::scan ? " scan"
                                 : "");
  }
}

void OutputFolder::commit(const std::set<std::string>& kept) {
  // Removing first is also quicker: a rename over a file makes ext4 write the new one out at once.
  remove_listed(path_, kept);
  for (const std::string& name : names_) files_.at(name)->commit();
  created_.clear();
}

void OutputFolder::remove_listed(const fs::path& folder, const std::set<std::string>& kept) const {
  std::vector<std::string> names = listed_names(folder, writer_);
  if (writer_of(folder / kManifestFile) == writer_)
    names.insert(names.end(), {kIndexFile, kManifestFile});
  parallel_for(std::ssize(names), [&](int64_t i) {
    if (kept.contains(names[i])) return;
    const fs::path listed = folder / names[i];
    std::error_code ignored;
    const bool subfolder = folder == path_ && is_directory(symlink_status(listed, ignored));
    if (subfolder) remove_listed(listed, {});
    // A folder goes only if that left it empty.
    if (subfolder ||
        (writer_of(listed) != Writer::someone_else && !inputs_.contains(identity_of(listed))))
      fs::remove(listed, ignored);
  });
}

}  // namespace cnnscope
