#include "core/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>

namespace cnnscope {
namespace {

using CoresAndBytes = std::pair<int64_t, int64_t>;
constexpr int64_t kUnlimited = CgroupLimits().cores;
constexpr const char* kVersion2Mounts =
    "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

CoresAndBytes limits_among(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const CgroupLimits limits = read_cgroup_limits(root);
  remove_all(root);
  return {limits.cores, limits.memory_bytes};
}

TEST(Cgroup, AVersion2ContainerRoundsItsCoresUp) {
  for (const auto& [share, cores] : std::map<std::string, int64_t>{{"1000 100000\n", 1},
                                                                   {"150000 100000\n", 2},
                                                                   {"200000 100000\n", 2},
                                                                   {"max 100000\n", kUnlimited},
                                                                   {"100000 0\n", kUnlimited},
                                                                   {"", kUnlimited}}) {
    EXPECT_EQ(limits_among({{"proc/self/mountinfo", kVersion2Mounts},
                            {"proc/self/cgroup", "0::/\n"},
                            {"sys/fs/cgroup/cpu.max", share},
                            {"sys/fs/cgroup/memory.max", "536870912\n"}}),
              CoresAndBytes(cores, 512 << 20));
  }
}

TEST(Cgroup, TheTightestOfTheGroupsAboveCounts) {
  EXPECT_EQ(limits_among({{"proc/self/mountinfo", kVersion2Mounts},
                          {"proc/self/cgroup", "1:name=systemd:/other\n0::/jobs/a:1/step\n"},
                          {"sys/fs/cgroup/jobs/cpu.max", "800000 100000\n"},
                          {"sys/fs/cgroup/jobs/memory.max", "1000\n"},
                          {"sys/fs/cgroup/jobs/a:1/cpu.max", "150000 50000\n"},
                          {"sys/fs/cgroup/jobs/a:1/memory.max", "2000\n"},
                          {"sys/fs/cgroup/jobs/a:1/step/memory.max", "max\n"},
                          {"sys/fs/cgroup/other/memory.max", "1\n"}}),
            CoresAndBytes(3, 1000));
}

TEST(Cgroup, AVersion1ContainerIsMountedAtItsOwnGroup) {
  EXPECT_EQ(limits_among(
                {{"proc/self/mountinfo",
                  "40 39 0:30 /docker/a /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                  "41 39 0:31 /docker/a /cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
                  "42 39 0:32 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
                  "43 39 0:33 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw\n"},
                 {"proc/self/cgroup",
                  "5:cpuset:/docker/a\n4:memory:/docker/a/b\n3:cpu,cpuacct:/docker/a\n0::/\n"},
                 {"cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
                 {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                 {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                 {"sys/fs/cgroup/memory/b/memory.limit_in_bytes", "8589934592\n"}}),
            CoresAndBytes(4, int64_t{8} << 30));
}

TEST(Cgroup, NothingElseIsALimit) {
  const CoresAndBytes none(kUnlimited, kUnlimited);
  EXPECT_EQ(limits_among({}), none);
  EXPECT_EQ(limits_among({{"proc/self/mountinfo", "1 1 0:1 / /cpu rw - cgroup cgroup rw,cpu\n"},
                          {"proc/self/cgroup", "1:cpu:/\n"},
                          {"cpu/cpu.cfs_quota_us", "-1\n"},
                          {"cpu/cpu.cfs_period_us", "100000\n"}}),
            none);
  EXPECT_EQ(limits_among({{"proc/self/mountinfo", kVersion2Mounts},
                          {"proc/self/cgroup", "0::/../outside\n"},
                          {"sys/fs/cgroup/cgroup.procs", ""},
                          {"sys/fs/outside/memory.max", "1\n"}}),
            none);
}

}  // namespace
}  // namespace cnnscope
