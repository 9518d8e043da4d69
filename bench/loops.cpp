// Prints how many parallel loops one run of a model has, each of which ends in a barrier, the
// microseconds of its shortest task, and the share of its time that is outside those loops.
// usage: cnnscope_loops MODEL THREADS
#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "core/random.h"
#include "core/threads.h"
#include "formats/formats.h"
#include "model/input_size.h"

int main(int argc, char** argv) {
  using namespace cnnscope;
  using Clock = std::chrono::steady_clock;
  if (argc != 3) return 2;
  const ThreadScope threads(std::stoi(argv[2]));
  const Network network(open_model(argv[1], {}).source, {});
  const GraphPtr graph = nominal_graph(network);
  std::vector<Tensor> inputs;
  for (const ValueId id : input_values(*graph)) {
    inputs.push_back(uniform_tensor((*graph)[id].shape, -1, 1, id));
  }
  std::vector<ValueId> outputs;
  for (const NamedView& output : graph->outputs) outputs.push_back(output.view.value);
  const Plan plan(graph, input_values(*graph), outputs);

  // The loops run on this thread, so any thread count can be tried on any machine.
  std::string report;
  double quickest = 1e9;
  for (int run = 0; run < 9; ++run) {
    LoopCensus census;
    const auto start = Clock::now();
    plan.run(inputs);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (seconds > quickest) continue;
    quickest = seconds;
    report = fmt::format("{} {:.1f} {:.1f}%", census.loops, census.shortest_task_seconds * 1e6,
                         100 - 100 * census.seconds / seconds);
  }
  fmt::print("{}\n", report);
}
