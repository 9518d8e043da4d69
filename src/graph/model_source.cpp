#include "graph/model_source.h"

#include "core/error.h"

namespace cnnscope {

std::string skip_cause(std::string_view name, std::string_view problem, bool replaceable) {
  if (!replaceable) {
    return fmt::format("layer '{}' {}. The layers that do not need it still run", name, problem);
  }
  return fmt::format(
      "layer '{0}' {1}. If a known layer does the same, name that one, as in "
      "`--replace '{0}=Rescaling(1/255)'`",
      name, problem);
}

std::string building_problem(Graph& graph, std::string_view place, const Error& error) {
  const std::string message = fmt::format("{}: {}", place, error.what());
  if (dynamic_cast<const ModelError*>(&error)) throw ModelError(message);
  if (graph.misfit.empty() && !dynamic_cast<const LimitError*>(&error)) graph.misfit = message;
  return fmt::format("cannot be built: {}", error.what());
}

}  // namespace cnnscope
