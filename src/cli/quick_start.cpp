// Highway 1.0's shared library measures the clock for its benchmarks as it loads, which takes 4 ms
// of every run. The program uses no such benchmark, and its own definition takes precedence.
namespace hwy::platform {

__attribute__((visibility("default"))) unsigned long TimerResolution() { return 1; }

}  // namespace hwy::platform
