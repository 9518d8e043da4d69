#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// How cnnscope knows its own files: each kind bears a mark near its start. Folders that earlier
// releases wrote have these marks, so they never change.
namespace cnnscope {

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kIndexFile = "index.html";

inline constexpr std::string_view kManifestStart = "{\n  \"generator\": \"cnnscope\"";
inline constexpr std::string_view kMapsIndexStart =
    "<!doctype html><meta name=generator content=cnnscope>";
inline constexpr std::string_view kScanMark = "cnnscope scan\n";
inline constexpr std::string_view kChannelsHeading =
    "layer,channel,mean,variance,sparsity,fires,lowest,highest,non_finite,duplicate_of,best_class,"
    "selectivity";
inline constexpr std::string_view kHitsHeading =
    "layer,channel,rank,value,picture,class,position,top,left,height,width";
inline constexpr std::string_view kPredictionsHeading =
    "picture,true_class,predicted_class,probability,correct,true_number,predicted_number";

/// Which command wrote a file. A PNG file says only that one of them did.
enum class Writer { someone_else, any_command, maps, scan };

/// A link is never ours.
Writer writer_of(const std::filesystem::path& file);
/// Whether `maps` or `scan` has written into this folder.
bool holds_output(const std::filesystem::path& folder);
/// The sheets and subfolders that a folder's manifest or page lists, if `writer` wrote that.
std::vector<std::string> listed_names(const std::filesystem::path& folder, Writer writer);

/// `name` as one harmless part of a path.
std::string safe_file_name(std::string_view name);

}  // namespace cnnscope
