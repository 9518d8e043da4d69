// A part file is named .cnnscope-PROCESS-SERIAL-SYSTEM.part. A process's number tells whether it
// lives only within one boot of one machine, and one container, which SYSTEM stands for. The files
// of other systems may be in use, as on a cluster's shared disk, so they go only when they are old.

#include "core/part_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <set>
#include <string>

namespace cnnscope {
namespace {

constexpr std::string_view kPartStart = ".cnnscope-";
constexpr std::chrono::hours kAbandonedAfter{24};

std::string part_ending() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  const std::string container = std::filesystem::read_symlink("/proc/self/ns/pid", ignored);
  return fmt::format("-{:x}.part", std::hash<std::string>()(boot + container));
}

void remove_abandoned_parts(const std::filesystem::path& folder, std::string_view own_ending) {
  namespace fs = std::filesystem;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder / ".", error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kPartStart) || !name.ends_with(".part")) continue;
    const auto process = static_cast<pid_t>(std::strtol(&name[kPartStart.size()], nullptr, 10));
    if (process <= 0 || !entry->is_regular_file(ignored)) continue;
    const bool has_ended = name.ends_with(own_ending) && kill(process, 0) != 0 && errno == ESRCH;
    const auto written = entry->last_write_time(ignored);
    if (has_ended || written < fs::file_time_type::clock::now() - kAbandonedAfter) {
      fs::remove(entry->path(), ignored);
    }
  }
}

bool is_new_folder(const std::filesystem::path& folder) {
  static std::mutex mutex;
  static std::set<std::string> met;
  const std::lock_guard lock(mutex);
  return met.insert(folder.native()).second;
}

}  // namespace

std::filesystem::path next_part_file(const std::filesystem::path& folder) {
  static const std::string ending = part_ending();
  static std::atomic<int64_t> serial = 0;
  if (is_new_folder(folder)) remove_abandoned_parts(folder, ending);
  return folder / fmt::format("{}{}-{}{}", kPartStart, getpid(), serial++, ending);
}

}  // namespace cnnscope
