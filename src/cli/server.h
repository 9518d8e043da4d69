#pragma once

#include <functional>
#include <string>

#include "cnnscope/viewer.h"

namespace cnnscope {

struct Addresses {
  /// It holds the secret that every request needs.
  std::string page;
  /// Leads to the page once, and only for this user. Unlike the page's own address, it may be given
  /// to a browser as an argument, which other users can list.
  std::string launch;
};

/// Serves the viewer on the loopback address until the process ends. `port` 0 means any free one.
void serve(Viewer& viewer, int port, const std::function<void(const Addresses&)>& ready);

}  // namespace cnnscope
