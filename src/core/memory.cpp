#include "core/memory.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <new>

#include "core/cgroup.h"
#include "core/error.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kChunkBytes = size_t{64} << 20;
/// Unused chunks beyond this part of memory_limit() go back to the system.
constexpr int64_t kIdlePart = 8;

constexpr size_t kSmallestPooled = size_t{16} << 10;

/// First fit by address, which keeps the touched pages few and recently used lines in cache.
class Pool {
 public:
  static Pool& instance() {
    // Never destroyed: arrays held by Python may be released after static destructors have run.
    static Pool* const pool = [] {
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().mutex_.unlock(); });
      return new Pool;
    }();
    return *pool;
  }

  char* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (static_cast<int64_t>(used_ + bytes) > memory_limit()) out_of_memory(bytes);
    for (Chunk& chunk : chunks_) {
      if (char* block = take_from(chunk, bytes)) return block;
    }
    // No idle chunk was large enough, and keeping them would add to the peak.
    release_idle(0);
    return take_from(add_chunk(bytes), bytes);
  }

  void give_back(char* block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    used_ -= bytes;
    Chunk& chunk = *std::find_if(chunks_.begin(), chunks_.end(), [&](const Chunk& candidate) {
      return block >= candidate.begin && block < candidate.begin + candidate.bytes;
    });
    auto gap = chunk.gaps.emplace(block, bytes).first;
    if (gap != chunk.gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == block) --gap;
    for (auto next = std::next(gap);
         next != chunk.gaps.end() && gap->first + gap->second == next->first;) {
      gap->second += next->second;
      next = chunk.gaps.erase(next);
    }
    if (chunk.idle()) release_idle(memory_limit() / kIdlePart);
  }

 private:
  struct Chunk {
    void* mapping;
    char* begin;
    size_t bytes;
    std::map<char*, size_t> gaps;
    bool idle() const { return !gaps.empty() && gaps.begin()->second == bytes; }
  };

  [[noreturn]] void out_of_memory(size_t bytes) const {
    fail("out of memory: {} MB are in use and {} MB more are needed. Use a smaller input",
         used_ >> 20, bytes >> 20);
  }

  char* take_from(Chunk& chunk, size_t bytes) {
    for (auto [block, size] : chunk.gaps) {
      if (size < bytes) continue;
      chunk.gaps.erase(block);
      if (size > bytes) chunk.gaps.emplace(block + bytes, size - bytes);
      used_ += bytes;
      return block;
    }
    return nullptr;
  }

  Chunk& add_chunk(size_t needed) {
    const size_t bytes = round_up(std::max(needed, kChunkBytes), kHugePage);
    void* mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) out_of_memory(needed);
    char* begin = reinterpret_cast<char*>(round_up(reinterpret_cast<intptr_t>(mapping), kHugePage));
#ifdef MADV_HUGEPAGE
    madvise(begin, bytes, MADV_HUGEPAGE);
#endif
    return chunks_.emplace_back(Chunk{mapping, begin, bytes, {{begin, bytes}}});
  }

  void release_idle(size_t bytes_to_keep) {
    size_t kept = 0;
    chunks_.remove_if([&](const Chunk& chunk) {
      if (!chunk.idle() || (kept += chunk.bytes) <= bytes_to_keep) return false;
      munmap(chunk.mapping, chunk.bytes + kHugePage);
      return true;
    });
  }

  std::mutex mutex_;
  std::list<Chunk> chunks_;
  size_t used_ = 0;
};

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
#ifdef CNNSCOPE_SANITIZE
  // The sanitizer only sees the edges of exact blocks from the ordinary allocator.
  if (bytes < size_t{1} << 30) {
    static constexpr std::align_val_t kAlignment{kCacheLine};
    return {::operator new(bytes, kAlignment),
            [](void* block) { ::operator delete(block, kAlignment); }};
  }
#endif
  if (bytes < kSmallestPooled) {
    // The C library's aligned allocation is several times slower than its plain one.
    size_t room = bytes + kCacheLine;
    const auto block = std::make_shared_for_overwrite<char[]>(room);
    void* begin = block.get();
    return {block, std::align(kCacheLine, bytes, begin, room)};
  }
  // Layers' sizes are often multiples of 4096. A load that far from a pending store waits for it,
  // and an epilogue reads and writes several layers at one offset, so blocks are staggered.
  bytes = round_up(bytes, kCacheLine) + 5 * kCacheLine;
  return {Pool::instance().take(bytes),
          [bytes](char* block) { Pool::instance().give_back(block, bytes); }};
}

int64_t memory_limit() {
  static const int64_t bytes = std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                                 cgroup_limits().memory_bytes);
  return bytes;
}

int64_t core_cache_bytes() {
  // Some systems report 0; the bounds are the range found in current processors.
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
  return bytes;
}

int64_t first_cache_bytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10);
  return bytes;
}

}  // namespace cnnscope
