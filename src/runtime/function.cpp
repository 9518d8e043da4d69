#include "runtime/function.h"

#include "core/shape.h"
#include "graph/layout.h"

namespace cnnscope {

std::shared_ptr<const Plan> plan_function(const std::vector<Shape>& shapes,
                                          const Definition& definition,
                                          const std::vector<DType>& types) {
  const auto graph = std::make_shared<Graph>();
  std::vector<ValueId> given;
  std::vector<build::Expr> arguments;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const int rank = rank_of(shapes[i]);
    given.push_back(graph->add_input(shapes[i], types.empty() ? DType::float32 : types[i]));
    arguments.push_back({graph.get(), {given.back(), identity_order(rank), rank - 1}});
  }
  std::vector<ValueId> wanted;
  for (const build::Expr& result : definition(arguments)) {
    wanted.push_back(build::stored_plainly(result));
  }
  return std::make_shared<Plan>(graph, std::move(given), std::move(wanted));
}

}  // namespace cnnscope
