#include "core/cgroup.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

namespace cnnscope {
namespace {

/// Applies one group's files. "No limit" is written as "max" or -1, and neither reads as positive.
void tighten(CgroupLimits& limits, const std::filesystem::path& group, bool version2) {
  int64_t quota = 0;
  int64_t period = 0;
  int64_t bytes = 0;
  if (version2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  std::ifstream(group / (version2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, (quota - 1) / period + 1);
  if (bytes > 0) limits.memory_bytes = std::min(limits.memory_bytes, bytes);
}

bool has_controller(const std::string& list, const std::string& controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

/// The process's group in the hierarchy that has this controller. Version 2's is listed with none.
std::filesystem::path own_group(const std::filesystem::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(file, number, ':') &&
                                               std::getline(file, controllers, ':') &&
                                               std::getline(file, group);) {
    if (has_controller(controllers, controller)) return group;
  }
  return {};
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::filesystem::path& root) {
  CgroupLimits limits;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped, top_group, mount_point, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top_group >> mount_point;
    std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
    const bool version2 = type == "cgroup2";
    const std::string controller = version2                         ? ""
                                   : has_controller(options, "cpu") ? "cpu"
                                                                    : "memory";
    if (!version2 && !has_controller(options, controller)) continue;

    // A container's mount starts at its own group, and a host's at the top of them all.
    std::filesystem::path group = root / std::filesystem::path(mount_point).relative_path();
    tighten(limits, group, version2);
    for (const auto& name : own_group(root, controller).lexically_relative(top_group)) {
      if (name == "." || name == "..") break;
      tighten(limits, group /= name, version2);
    }
  }
  return limits;
}

const CgroupLimits& cgroup_limits() {
  static const CgroupLimits limits = read_cgroup_limits("/");
  return limits;
}

}  // namespace cnnscope
