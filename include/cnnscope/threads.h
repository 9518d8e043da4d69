#pragma once

namespace cnnscope {

/// Lends worker threads to the library's calls on this thread, until it ends. Drawing and saving a
/// figure use one thread without it. It overrides the `threads` of any options, and inside another
/// scope it changes nothing.
class ThreadScope {
 public:
  /// 0 means the cores that the process may use.
  explicit ThreadScope(int threads = 0);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  bool outermost_;
};

}  // namespace cnnscope
