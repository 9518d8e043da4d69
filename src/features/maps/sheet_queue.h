#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "cnnscope/sheet.h"
#include "core/threads.h"
#include "media/output_folder.h"

namespace cnnscope {

/// Holds sheets until there are enough for each thread to encode and write whole ones. Most layers
/// are too small to share between threads, and this way the file system's work is shared too.
class SheetQueue {
 public:
  explicit SheetQueue(OutputFolder& folder) : folder_(folder) {}

  void add(Sheet sheet, const std::string& file, int64_t values) {
    waiting_.push_back({std::move(sheet), file, values + kCostOfFile});
    cost_ += waiting_.back().cost;
    if (cost_ >= kCostPerThread * thread_count()) flush();
  }

  void flush() {
    std::ranges::sort(waiting_, std::greater(), &Waiting::cost);
    std::atomic<size_t> next = 0;
    // One that would keep the other threads waiting is shared between them instead.
    for (; next < waiting_.size() && waiting_[next].cost * thread_count() * 4 > cost_ * 5; ++next) {
      write(waiting_[next]);
      cost_ -= waiting_[next].cost;
    }
    parallel_for(thread_count(), [&](int64_t) {
      for (size_t i = next++; i < waiting_.size(); i = next++) write(waiting_[i]);
    });
    waiting_.clear();
    cost_ = 0;
  }

 private:
  /// In values drawn, each of which is a byte held.
  static constexpr int64_t kCostOfFile = 100'000;
  static constexpr int64_t kCostPerThread = 2'000'000;
  struct Waiting {
    Sheet sheet;
    std::string file;
    int64_t cost;
  };

  void write(const Waiting& waiting) {
    folder_.write(waiting.file, [&](const Figure::Sink& sink) { waiting.sheet.encode(sink); });
  }

  OutputFolder& folder_;
  std::vector<Waiting> waiting_;
  int64_t cost_ = 0;
};

}  // namespace cnnscope
