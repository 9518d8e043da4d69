#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace cnnscope {

/// What Linux's control groups allow this process, as a container or a job scheduler sets them.
struct CgroupLimits {
  /// The share of processor time, rounded up to whole cores.
  int64_t cores = std::numeric_limits<int64_t>::max();
  int64_t memory_bytes = std::numeric_limits<int64_t>::max();
};

/// The tightest limits of the process's groups and those above them, in cgroup v1 or v2. `root`
/// is the folder that holds `proc` and `sys`. A file that cannot be read sets no limit.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root);

/// This process's, as they were at the first call.
const CgroupLimits& cgroup_limits();

}  // namespace cnnscope
