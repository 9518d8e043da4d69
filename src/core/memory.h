#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cnnscope {

/// Memory aligned to a cache line, not cleared. Large blocks come from huge pages and are used
/// again once released, because the first touch of a page costs more than most layers' arithmetic.
/// Throws Error rather than go past memory_limit().
std::shared_ptr<void> allocate(size_t bytes);

/// Working memory to keep as a thread_local. Memory that another core wrote last is several times
/// slower to write, and that is what allocate() would often give two threads that take turns.
class Scratch {
 public:
  /// Room for `count` values, not cleared, until the next call.
  float* floats(int64_t count) {
    if (count > count_) {
      memory_ = allocate(count * sizeof(float));
      count_ = count;
    }
    return static_cast<float*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
  int64_t count_ = 0;
};

/// The most that may be allocated at once: the machine's memory.
int64_t memory_limit();

/// The size of one core's second-level cache, which kernels block their work for.
int64_t core_cache_bytes();
/// The size of its first-level data cache.
int64_t first_cache_bytes();

}  // namespace cnnscope
