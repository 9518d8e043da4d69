#include "graph/model_source.h"

#include "core/error.h"
#include "core/text.h"

namespace cnnscope {

void check_stand_ins_used(const StandIns& stand_ins, const std::set<std::string>& used,
                          const Graph& graph, std::string_view kind) {
  for (const auto& [name, stand_in] : stand_ins) {
    if (used.contains(name)) continue;
    std::vector<std::string> known;
    for (const SkippedLayer& layer : graph.skipped) known.push_back(layer.name);
    for (const Layer& layer : graph.layers) known.push_back(layer.name);
    fail<UsageError>("there is no {} '{}' to replace{}", kind, name, suggestion(name, known));
  }
}

std::string skip_cause(std::string_view name, std::string_view problem, bool replaceable) {
  if (!replaceable) {
    return fmt::format("layer '{}' {}. The layers that do not need it still run", name, problem);
  }
  const std::string example = options_are_flags()
                                  ? option("replace", fmt::format("{}=Rescaling(1/255)", name))
                                  : fmt::format("`replace={{'{}': 'Rescaling(1/255)'}}`", name);
  return fmt::format("layer '{}' {}. If a known layer does the same, name that one, as in {}", name,
                     problem, example);
}

std::string building_problem(Graph& graph, std::string_view place, const Error& error) {
  const std::string message = fmt::format("{}: {}", place, error.what());
  if (dynamic_cast<const ModelError*>(&error)) throw ModelError(message);
  if (graph.misfit.empty() && !dynamic_cast<const LimitError*>(&error)) graph.misfit = message;
  return fmt::format("cannot be built: {}", error.what());
}

}  // namespace cnnscope
