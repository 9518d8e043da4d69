#pragma once

#include <string>

#include "cnnscope/viewer.h"
#include "features/viewer/run.h"

namespace cnnscope {

/// The page that asks a server.
std::string live_page(const Job& job);
/// The page that holds its own answers.
Report report_page(const ViewerRun& run, double megabytes);

}  // namespace cnnscope
