#include "runtime/plan.h"

#include "cnnscope/error.h"
#include "core/threads.h"
#include "graph/build.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

using build::Expr;

/// Convolutions, poolings and element-wise operations, each on any earlier values.
std::shared_ptr<Graph> random_graph(Random& random, const Shape& shape) {
  auto graph = std::make_shared<Graph>();
  const int64_t channels = shape.back();
  const Window same(2, WindowAxis{3, 1, 1, 1, 1});
  std::vector<Expr> values = {build::input(*graph, "x", shape, 3)};
  const auto weights = [&](const Shape& extents) {
    return build::constant(*graph, random.tensor(extents));
  };
  const auto earlier = [&] { return values[random.between(0, std::ssize(values) - 1)]; };
  for (int i = 0; i < 14; ++i) {
    const Expr x = random.between(0, 3) > 0 ? values.back() : earlier();
    const std::function<Expr()> operations[] = {
        [&] {
          return build::convolution(x, weights({3, 3, channels, channels}) * 0.1F, same);
        },
        [&] {
          return build::convolution(x, weights({3, 3, 1, channels}), same, channels);
        },
        [&] { return build::max_pool(x, same); },
        [&] { return x + weights({channels}); },
        [&] { return x * weights({channels}) - 0.5F; },
        [&] { return x / weights({channels}); },
        [&] { return build::binary(BinaryOp::prelu, x, weights({channels})); },
        [&] { return x + earlier(); },
        [&] { return x * build::unary(earlier(), {UnaryOp::sigmoid}); },
        [&] {
          return x * build::reduce(ReduceOp::mean, earlier(), {1, 2}, true);
        },
        [&] { return build::relu(x); },
        [&] { return x * build::unary(x + 1.F, {UnaryOp::swish}) + x; },
        [&] { return build::unary(x, {UnaryOp::hard_swish}); },
        [&] { return build::standardize(x, {3}, 0.1F); }};
    values.push_back(operations[random.between(0, std::ssize(operations) - 1)]());
  }
  return graph;
}

/// Every value, one node at a time, so that nothing is fused.
std::vector<Tensor> one_by_one(const std::shared_ptr<Graph>& graph, const Tensor& x) {
  std::vector<Tensor> values = {x};
  std::vector<ValueId> known = {0};
  for (ValueId id = 1; id < graph->size(); ++id) {
    values.push_back(Plan(graph, known, {id}).run(values)[0]);
    known.push_back(id);
  }
  return values;
}

TEST(Plan, FusionAndThreadsNeverChangeAValue) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Tensor x =
        random.tensor({random.between(1, 2), random.between(1, 9), random.between(1, 14),
                       random.chance() ? 32 : random.between(1, 40)});
    const auto graph = random_graph(random, x.shape());
    on_every_target([&] {
      const std::vector<Tensor> alone = one_by_one(graph, x);
      std::vector<ValueId> wanted = {graph->size() - 1};
      for (int i = 0; i < 4; ++i) wanted.push_back(random.between(0, graph->size() - 1));
      const ThreadScope scope(2);
      const Plan plan(graph, {0}, wanted);
      for (int run = 0; run < 2; ++run) {
        const std::vector<Tensor> fused = plan.run({&x, 1});
        for (size_t i = 0; i < wanted.size(); ++i)
          ASSERT_TRUE(close_to(fused[i], alone[wanted[i]], 0));
      }
    });
  }
}

/// Mostly a chain of layers that read nearby rows, with windows that skip, crop and overhang.
std::shared_ptr<Graph> random_series(Random& random, const Shape& shape) {
  auto graph = std::make_shared<Graph>();
  const int64_t channels = shape.back();
  Expr x = build::input(*graph, "x", shape, rank_of(shape) - 1);
  Expr earlier = x;
  const auto weights = [&](size_t axes, int64_t size, const Shape& last) {
    Shape extents(axes, 1);
    if (axes > 0) extents[0] = size;
    extents.insert(extents.end(), last.begin(), last.end());
    return build::constant(*graph, random.tensor(extents));
  };
  for (int i = 0; i < 6; ++i) {
    Window window(shape.size() - 2);
    const int64_t size = random.between(1, 5);
    window[0] = {size, random.between(0, 3) == 0 && x.extent(1) > 40 ? 2 : 1, random.between(1, 2),
                 random.between(-1, 4), random.between(-1, 4)};
    const std::function<Expr()> operations[] = {
        [&] {
          const Expr kernel = weights(window.size(), size, {1, x.extent(-1)});
          return build::convolution(x, kernel, window, x.extent(-1));
        },
        [&] {
          return build::convolution(x, weights(window.size(), size, {x.extent(-1), channels}),
                                    window);
        },
        [&] {
          return build::matmul(x, weights(0, 0, {x.extent(-1), channels}));
        },
        [&] {
          window[0] = {size, window[0].stride, 1, size / 2, size / 2, random.chance()};
          return build::max_pool(x, window);
        },
        [&] { return build::standardize(x, {x.rank() - 1}, 0.1F); },
        [&] {
          return build::concatenate(std::vector{x, earlier.shape() == x.shape() ? earlier : x}, -1);
        }};
    if (random.between(0, 3) == 0) earlier = x;
    x = operations[random.between(0, std::ssize(operations) - 1)]();
    if (random.chance()) x = x + weights(0, 0, {x.extent(-1)});
    if (random.chance()) x = x * build::unary(x, {UnaryOp::sigmoid});
    if (random.chance() && earlier.shape() == x.shape()) x = x + earlier;
  }
  return graph;
}

TEST(Plan, StripsNeverChangeAValue) {
  const Shape shapes[] = {{1, 301, 130, 16},   {2, 150, 111, 19}, {1, 40000, 16},
                          {1, 90, 20, 21, 16}, {1, 81, 15, 24},   {3, 73, 10, 17}};
  int in_strips = 0;
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Tensor x = random.tensor(shapes[seed % std::size(shapes)]);
    const auto graph = random_series(random, x.shape());
    const std::vector<Tensor> alone = one_by_one(graph, x);
    std::vector<ValueId> wanted = {graph->size() - 1};
    for (const int threads : {1, 2, 3}) {
      const ThreadScope scope(threads);
      const std::vector<Tensor> got = Plan(graph, {0}, wanted).run({&x, 1});
      for (size_t i = 0; i < wanted.size(); ++i) ASSERT_TRUE(close_to(got[i], alone[wanted[i]], 0));
      const Schedule schedule(*graph, std::vector{0}, wanted);
      in_strips += std::ranges::any_of(find_strip_series(*graph, schedule, Usage::repeated, true),
                                       &StripSeries::pays);
      for (int i = 0; i < 3; ++i) wanted.push_back(random.between(0, graph->size() - 1));
    }
  }
  EXPECT_GT(in_strips, 24);
}

TEST(Plan, ValuesStreamedPastTheCacheAreTheSame) {
  Random random(3);
  const Tensor x = random.tensor({1, 150, 150, 48});
  const auto graph = std::make_shared<Graph>();
  const Expr input = build::input(*graph, "x", x.shape(), 3);
  const Expr y = build::matmul(input, build::constant(*graph, random.tensor({48, 48})));
  const std::vector<ValueId> wanted = {y.view.value, build::relu(y).view.value,
                                       (y + 1.F).view.value};
  const std::vector<Tensor> streamed =
      Plan(graph, {0}, wanted, {.keeps_results = true}).run({&x, 1});
  const std::vector<Tensor> cached =
      Plan(graph, {0}, wanted, {.keeps_results = false}).run({&x, 1});
  for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(close_to(streamed[i], cached[i], 0));
}

TEST(Plan, NeverReadsWeightsThatItDoesNotNeed) {
  const auto graph = std::make_shared<Graph>();
  const Expr first = build::relu(build::input(*graph, "x", {1, 4}, 1));
  const ConstantPtr unreadable = Constant::lazy({4, 4}, []() -> Tensor { throw Error("read"); });
  const Expr second = build::matmul(first, build::constant(*graph, unreadable) * 2.F);
  const Tensor x = Tensor::filled({1, 4}, 3);
  EXPECT_TRUE(close_to(Plan(graph, {0}, {first.view.value}).run({&x, 1})[0], x, 0));
  EXPECT_THROW(Plan(graph, {0}, {second.view.value}), Error);
}

TEST(Plan, StreamingHoldsOnlyWhatIsStillNeeded) {
  const auto graph = std::make_shared<Graph>();
  Expr x = build::input(*graph, "x", {1, 100, 100, 1}, 3);
  std::vector<ValueId> wanted(10);
  for (ValueId& id : wanted) id = (x = build::max_pool(x, Window(2))).view.value;
  EXPECT_EQ(Plan(graph, {0}, wanted, {.keeps_results = true}).peak_bytes(), 10 * 40000);
  EXPECT_EQ(Plan(graph, {0}, wanted, {.keeps_results = false}).peak_bytes(), 2 * 40000);
}

TEST(Builder, ChannelsFirstModelsMoveNoDataBetweenConvolutions) {
  Graph graph;
  Expr x = build::input(graph, "x", {1, 8, 6, 6}, 1);
  const Expr kernel =
      build::transpose(build::constant(graph, Tensor::filled({8, 8, 1, 1}, 1)), {2, 3, 1, 0});
  for (int i = 0; i < 3; ++i) {
    x = build::move_axis(build::convolution(build::move_axis(x, 1, -1), kernel, Window(2)), -1, 1);
    x = build::relu(x + build::along_axis(build::constant(graph, Tensor::filled({8}, 1)), 1, 4));
    x = build::reshape(build::reshape(x, {1, 2, 4, 6, 6}), {1, 8, 6, 6});
  }
  int transposes = 0;
  for (ValueId id = 0; id < graph.size(); ++id) {
    transposes += graph[id].primitive && graph[id].primitive->name() == "transpose" ? 1 : 0;
  }
  EXPECT_EQ(transposes, 1);
}

}  // namespace
}  // namespace cnnscope::testing
