#include <cstdint>

namespace hwy::platform {

/// As it loads, Highway 1.0's shared library spends 3 ms measuring a timer that only its own
/// benchmarks read. The loader finds this function before the library's.
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::weak, gnu::visibility("default")]] uint64_t TimerResolution() { return 1; }

}  // namespace hwy::platform
