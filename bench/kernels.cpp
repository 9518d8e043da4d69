// Single layers against the machine's multiply-add peak, on the widest vectors and on AVX2.
// `peak` is the arithmetic of a direct convolution as a share of that peak, so Winograd passes 1.
#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include <random>

#include "core/shape.h"
#include "core/threads.h"
#include "graph/build.h"
#include "kernels/peak.h"
#include "ops/convolution.h"
#include "runtime/plan.h"

namespace cnnscope {
namespace {

using Method = prim::ConvolutionMethod;

struct Case {
  const char* kind;
  int64_t side;
  int64_t inputs;
  int64_t outputs;
  int64_t size;
  int64_t stride = 1;
  int64_t groups = 1;
  std::optional<Method> method = {};
};

Tensor random_tensor(const Shape& shape) {
  std::minstd_rand engine(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Tensor tensor(shape);
  for (float& value : tensor.values()) value = uniform(engine);
  return tensor;
}

/// A convolution with its bias and ReLU.
void time_layer(benchmark::State& state, const Case& c, int64_t target) {
  hwy::SetSupportedTargetsForTest(target);
  const ThreadScope threads(2);
  const Tensor x = random_tensor({1, c.side, c.side, c.inputs});
  WindowAxis axis{c.size, c.stride};
  axis.pad_same(c.side);
  const auto graph = std::make_shared<Graph>();
  build::Expr y = build::input(*graph, "x", x.shape(), 3);
  const ValueId kernel = graph->add_constant(
      Constant::of(random_tensor({c.size, c.size, c.inputs / c.groups, c.outputs})));
  const auto convolution = std::make_shared<prim::Convolution>(
      prim::Convolution::Parameters{{axis, axis}, c.groups, false, identity_order(4), c.method});
  y.view.value = graph->add(convolution, {y.view.value, kernel});
  const double flops = 2.0 * convolution->multiply_adds(graph->site(y.view.value));
  y = build::relu(y + build::constant(*graph, random_tensor({c.outputs})));
  const Plan plan(graph, {0}, {y.view.value});
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(plan.run({&x, 1}));

  static std::map<int64_t, double> peaks;
  if (!peaks.contains(target)) peaks[target] = kernels::peak_flops();
  state.counters["flops"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["peak"] = {flops / peaks[target], benchmark::Counter::kIsIterationInvariantRate};
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const auto& [side, channels] : {std::pair{224, 64},
                                       {256, 32},
                                       {56, 64},
                                       {56, 256},
                                       {28, 128},
                                       {28, 512},
                                       {14, 256},
                                       {14, 512},
                                       {7, 512}}) {
    cases.push_back({"direct", side, channels, channels, 3, 1, 1, Method::direct});
    cases.push_back({"winograd", side, channels, channels, 3});
  }
  cases.insert(cases.end(), {{"first", 224, 3, 64, 7, 2},
                             {"first", 224, 3, 32, 3, 2},
                             {"first", 224, 3, 64, 3},
                             {"strided", 28, 128, 256, 3, 2},
                             {"pointwise", 112, 16, 96, 1},
                             {"pointwise", 56, 144, 24, 1},
                             {"pointwise", 56, 64, 256, 1},
                             {"pointwise", 56, 256, 64, 1},
                             {"pointwise", 14, 256, 1024, 1},
                             {"pointwise", 14, 1024, 256, 1},
                             {"pointwise", 7, 2048, 512, 1},
                             {"narrow", 224, 64, 3, 3},
                             {"narrow", 256, 32, 2, 1},
                             {"narrow", 256, 5, 5, 3},
                             {"grouped", 56, 128, 128, 3, 1, 32},
                             {"depthwise", 112, 32, 32, 3, 1, 32},
                             {"depthwise", 112, 96, 96, 3, 2, 96},
                             {"depthwise", 56, 144, 144, 3, 1, 144},
                             {"depthwise", 14, 384, 384, 3, 1, 384},
                             {"depthwise", 7, 960, 960, 3, 1, 960},
                             {"depthwise", 14, 384, 384, 7, 1, 384}});
  return cases;
}

}  // namespace
}  // namespace cnnscope

int main(int argc, char** argv) {
  using namespace cnnscope;
  if (argc == 2 && std::string_view(argv[1]) == "--limits") {
    const ThreadScope threads(2);
    fmt::print("{:.4g} {:.4g}\n", kernels::peak_flops(), kernels::peak_copy_bytes_per_second());
    return 0;
  }
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t target : targets) {
    if (target != targets[0] && target != HWY_AVX2) continue;
    for (const Case& c : all_cases()) {
      const std::string name = fmt::format("{}/{}/{}px/{}to{}/k{}s{}", hwy::TargetName(target),
                                           c.kind, c.side, c.inputs, c.outputs, c.size, c.stride);
      benchmark::RegisterBenchmark(name.c_str(), time_layer, c, target)
          ->UseRealTime()
          ->MinTime(0.15)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
