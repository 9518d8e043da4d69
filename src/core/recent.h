#pragma once

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

namespace cnnscope {

/// Keeps the values of the few keys that were used last. Safe to share between threads.
template <class Key, class Value>
class Recent {
 public:
  explicit Recent(size_t capacity) : capacity_(capacity) {}

  /// Makes a missing value without holding the lock, so two threads may both make it.
  template <class Make>
  Value get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const auto& entry) { return entry.first == key; });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->second;
    }
    lock.unlock();
    Value value = make();
    lock.lock();
    entries_.emplace_front(key, value);
    if (entries_.size() > capacity_) entries_.pop_back();
    return value;
  }

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::list<std::pair<Key, Value>> entries_;
};

}  // namespace cnnscope
