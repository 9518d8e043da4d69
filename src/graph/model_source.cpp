#include "graph/model_source.h"

#include <fmt/format.h>

namespace cnnscope {

std::string skip_cause(std::string_view name, std::string_view problem) {
  return fmt::format(
      "layer '{0}' {1}. Stand a layer in for it: --replace '{0}=Rescaling(scale=...,offset=...)'",
      name, problem);
}

}  // namespace cnnscope
