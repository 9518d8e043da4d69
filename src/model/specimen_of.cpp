#include "model/specimen_of.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "model/state.h"

namespace cnnscope {
namespace {

int chosen_input(const Job::State& job, const std::string& name) {
  const std::vector<NamedView>& inputs = job.graph->inputs;
  if (name.empty()) {
    if (!job.pictures.empty()) return job.pictures.begin()->first;
    const auto most_axes = std::ranges::max_element(job.inputs, {}, &Tensor::rank);
    return static_cast<int>(most_axes - job.inputs.begin());
  }
  std::vector<std::string> names;
  for (const NamedView& input : inputs) {
    if (input.name == name) return static_cast<int>(names.size());
    names.push_back(input.name);
  }
  fail<UsageError>("{}: there is no input '{}'{}", job.model.path().string(), name,
                   suggestion(name, names));
}

}  // namespace

Specimen specimen_of(const Job& job, const std::string& input) {
  const Job::State& state = job.state();
  const int number = chosen_input(state, input);
  if (state.inputs[number].size() == 0) fail("the input has no values");
  const auto picture = state.pictures.find(number);
  return {state.model.state().network,
          state.graph,
          state.inputs,
          number,
          picture == state.pictures.end() ? nullptr : &picture->second.second,
          *state.traces};
}

Backdrop backdrop_of(const Job& job, const Specimen& specimen) {
  const auto picture = job.state().pictures.find(specimen.input);
  return {batch_item(specimen.to_pixels(specimen.inputs[specimen.input])),
          picture == job.state().pictures.end() ? Picture() : picture->second.first};
}

const Layer& one_layer(const Job& job, const std::string& pattern) {
  const std::vector<Layer>& layers = job.state().graph->layers;
  const auto named = std::ranges::find(layers, pattern, &Layer::name);
  if (named != layers.end()) return *named;
  const std::vector<int> matches = job.select({&pattern, 1});
  if (matches.size() == 1) return layers[matches[0]];
  const std::string place = job.state().model.path().string();
  if (matches.empty()) fail("{}: {}", place, job.skipped({&pattern, 1}).front().reason);
  fail<UsageError>("{}: '{}' matches {} layers, such as '{}'. Name one", place, pattern,
                   matches.size(), layers[matches[0]].name);
}

void check_reaches(const Specimen& specimen, const Layer& layer) {
  const Graph& graph = *specimen.graph;
  const Node& node = graph[layer.view.value];
  if (element_count(node.shape) == 0) fail("layer '{}' has no values", layer.name);
  if (node.type != DType::float32) {
    fail<UsageError>("layer '{}' holds positions, which have no gradient. Choose another",
                     layer.name);
  }
  if (!dependents_of(graph, specimen.input_node())[layer.view.value]) {
    fail<UsageError>("layer '{}' does not depend on input '{}'. Choose another", layer.name,
                     graph.inputs[specimen.input].name);
  }
}

}  // namespace cnnscope
