#include "media/folder_walk.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "cnnscope/array_file.h"
#include "cnnscope/picture.h"
#include "core/error.h"
#include "core/folder_lock.h"
#include "core/text.h"
#include "media/decoders.h"
#include "media/own_files.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

/// A file that is named as a picture but is damaged or empty should be reported, not skipped.
bool is_meant_as_picture(const fs::path& file) {
  static const std::set<std::string> endings = {".png",  ".jpg", ".jpeg", ".bmp",  ".gif",
                                                ".webp", ".tif", ".tiff", ".heic", ".heif",
                                                ".avif", ".ppm", ".pgm",  ".nii"};
  return endings.contains(in_lower_case(file.extension())) ||
         in_lower_case(file).ends_with(".nii.gz") || is_picture(file);
}

/// A link to nothing, or a file that may not be read. Either could be a picture.
bool is_out_of_reach(const fs::directory_entry& entry) {
  std::error_code ignored;
  return !entry.exists(ignored) || (entry.is_regular_file(ignored) && !std::ifstream(entry.path()));
}

struct FolderWalk {
  using Files = std::vector<FolderListing::File>;

  explicit FolderWalk(const fs::path& root) {
    std::error_code ignored;
    // A link to a folder above the root would take in all that lies beside it.
    fs::path above = canonical(root, ignored);
    while (entered.insert(identity_of(above)).second) above = above.parent_path();
    visit({root, ""});
    // Links come last, so that a folder that is there in its own right keeps its name.
    while (!links.empty()) enter(links.extract(links.begin()).mapped());
  }

  void enter(const FolderListing::File& folder) {
    entered.insert(identity_of(folder.path)).second ? visit(folder) : repeated.push_back(folder);
  }

  void visit(const FolderListing::File& folder) {
    std::error_code error;
    std::error_code ignored;
    const bool has_output = holds_output(folder.path);
    for (fs::directory_iterator entry(folder.path, error);
         !error && entry != fs::directory_iterator(); entry.increment(error)) {
      FolderListing::File found{entry->path(), folder.subfolder};
      const std::string name = found.path.filename();
      if (name.starts_with('.')) {
        hidden.push_back(found);
      } else if (entry->is_directory(ignored)) {
        if (found.subfolder.empty()) found.subfolder = name;
        entry->is_symlink(ignored) ? void(links[found.path] = found) : enter(found);
      } else if (has_output && writer_of(found.path) != Writer::someone_else) {
        own.push_back(found);
      } else {
        (is_meant_as_picture(found.path) ? pictures
         : is_out_of_reach(*entry)       ? unreadable
                                         : others)
            .push_back(found);
      }
    }
    if (error && folder.subfolder.empty())
      fail("{}: cannot be listed: {}", folder.path.string(), error.message());
    if (error) unreadable.push_back({folder.path, ""});
  }

  Files pictures, unreadable, others, hidden, own, repeated;
  std::set<FileIdentity> entered;
  std::map<std::string, FolderListing::File> links;
};

}  // namespace

FolderListing list_pictures(const fs::path& root, bool or_arrays) {
  FolderWalk walk(root);
  FolderListing listing{std::move(walk.pictures)};
  if (listing.files.empty() && or_arrays) {
    const auto arrays = std::partition(walk.others.begin(), walk.others.end(),
                                       [](const auto& file) { return !is_npy(file.path); });
    listing.files.assign(arrays, walk.others.end());
    walk.others.erase(arrays, walk.others.end());
  }
  if (listing.files.empty() && walk.unreadable.empty()) {
    for (const auto& file : walk.others) {
      within(file.path.string(),
             [&] { refuse_dicom(file_signature(file.path, kPictureSignatureBytes)); });
    }
    fail("{}: this folder holds no pictures{}{}. Check the path", root.string(),
         or_arrays ? " or .npy arrays" : "",
         walk.own.empty() ? "" : ", but for what cnnscope drew there");
  }
  listing.files.insert(listing.files.end(), walk.unreadable.begin(), walk.unreadable.end());
  std::ranges::sort(listing.files, {}, &FolderListing::File::path);

  const auto note_skipped = [&](const FolderWalk::Files& files, std::string_view noun,
                                std::string_view why) {
    std::vector<std::string> names;
    for (const auto& file : files) names.push_back(file.path.lexically_relative(root));
    std::ranges::sort(names);
    if (names.empty()) return;
    listing.notes.push_back({fmt::format("skipped {} ({}): {}", counted(std::ssize(names), noun),
                                         why, first_few(names, 5))});
  };
  note_skipped(walk.others, "file", "not pictures");
  note_skipped(walk.hidden, "name", "hidden");
  note_skipped(walk.own, "file", "written by cnnscope");
  note_skipped(walk.repeated, "link", "to a folder that is read already, or that lies above");
  return listing;
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

}  // namespace cnnscope
