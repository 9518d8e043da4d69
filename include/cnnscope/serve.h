#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cnnscope/viewer.h"

namespace cnnscope {

struct ServeOptions {
  /// 0 means any free one.
  int port = 0;
  /// What this returns is held while an answer is computed, on the thread that computes it.
  std::function<std::shared_ptr<void>()> answer_guard = {};
};

/// Serves a viewer on the loopback address, from threads of its own, for as long as it exists.
class Server {
 public:
  /// The viewer must outlive it. Throws Error if the port cannot be used.
  explicit Server(Viewer& viewer, const ServeOptions& options = {});
  /// Interrupts the answers that are being computed, waits for them, and frees the port. In a
  /// forked child it leaves the parent's server running.
  ~Server();

  int port() const;
  /// The page. Its address holds the token that every request needs.
  std::string address() const;
  /// Leads to the page once, and only for this user. Unlike the page's own address, it may be given
  /// to a browser as an argument, which other users can list.
  std::string launch_address() const;
  /// Leads to the page any number of times, but only for this user, so it may be saved in a
  /// notebook that others can read. Until this is called, no other page may frame the viewer.
  std::string frame_address();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cnnscope
