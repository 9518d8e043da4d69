#pragma once

#include <functional>
#include <string>

#include "cnnscope/viewer.h"

namespace cnnscope {

/// Serves the viewer on the loopback address until the process ends. `port` 0 means any free one.
/// `ready` gets the page's address, which holds the secret that every request needs.
void serve(Viewer& viewer, int port, const std::function<void(const std::string&)>& ready);

}  // namespace cnnscope
