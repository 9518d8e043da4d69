#include "model/explain_context.h"

#include "core/error.h"
#include "model/backdrop.h"

namespace cnnscope {

ExplainContext::ExplainContext(const Job& prepared, const std::string& input_name)
    : job(JobState::of(prepared)),
      feed(job.feed),
      graph(*feed.graph),
      input(as_picture_input(job, feed.input(input_name))) {
  if (values().size() == 0) fail("the input has no values");
}

std::vector<Tensor> ExplainContext::inputs_with(Tensor value) const {
  std::vector<Tensor> changed = job.inputs;
  changed[input.number] = std::move(value);
  return changed;
}

Backdrop ExplainContext::backdrop() const {
  return backdrop_of(job, feed.inputs[input.number], 0, true);
}

void ExplainContext::check_reaches(const Layer& layer) const {
  const Node& node = graph[layer.view.value];
  if (element_count(node.shape) == 0) fail("layer '{}' has no values", layer.name);
  if (node.type != DType::float32) {
    fail<UsageError>("layer '{}' holds a pooling's indices, which have no gradient. Choose another",
                     layer.name);
  }
  if (!dependents_of(graph, input.node)[layer.view.value]) {
    fail<UsageError>("layer '{}' does not depend on input '{}'. Choose another", layer.name,
                     graph.inputs[input.number].name);
  }
}

Tensor unit_seed(const Layout& layout, std::span<const Unit> units) {
  Tensor seed = Tensor::filled(layout.shape(), 0);
  float* item = seed.data();
  for (const Unit& unit : units) {
    const int64_t first = unit.at.empty() ? 0 : layout.position_number(unit.at);
    const int64_t end = unit.at.empty() ? layout.positions : first + 1;
    for (int64_t p = first; p < end; ++p) item[p * layout.channels + unit.channel] = 1;
    item += layout.positions * layout.channels;
  }
  return layout.stored(seed);
}

}  // namespace cnnscope
