// Each primitive's gradient against differences of its own values. The Python tests compare with
// TensorFlow and PyTorch.
#include "graph/gradient.h"

#include <filesystem>
#include <set>

#include "core/files.h"
#include "core/least_squares.h"
#include "graph/build.h"
#include "graph/layout.h"
#include "model/layout.h"
#include "ops/elementwise.h"
#include "ops/pooling.h"
#include "ops/suppression.h"
#include "runtime/backward.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

using build::Expr;

class GradientCheck {
 public:
  /// Compares slopes along a few random directions, for each input in turn.
  void operator()(const std::vector<Shape>& shapes,
                  const std::function<Expr(const std::vector<Expr>&)>& make) {
    Graph graph;
    std::vector<Expr> inputs;
    std::vector<Tensor> values;
    for (const Shape& shape : shapes) {
      inputs.push_back(build::input(graph, "", shape, -1));
      values.push_back(apart_from_kinks(shape, std::ssize(values)));
    }
    const ValueId result = make(inputs).view.value;
    for (ValueId id = 0; id <= result; ++id) {
      if (graph[id].primitive) covered.emplace(graph[id].primitive->name());
    }
    const Tensor seed = random.tensor(graph[result].shape);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const BackwardPass pass(graph, {result, inputs[i].view.value});
      const Tensor gradient = pass.backward(pass.forward(values), seed);
      ASSERT_EQ(gradient.shape(), shapes[i]);
      const double size = std::sqrt(dot_product(gradient, gradient));
      EXPECT_GT(size, 0);
      for (int trial = 0; trial < 3; ++trial) {
        const Tensor direction = random.tensor(shapes[i]);
        const auto moved = [&](float step) {
          std::vector<Tensor> near = values;
          near[i] =
              elementwise(BinaryOp::add, values[i],
                          elementwise(BinaryOp::multiply, direction, Tensor::filled({}, step)));
          return dot_product(pass.forward(near).from, seed);
        };
        EXPECT_NEAR(dot_product(gradient, direction), (moved(kStep) - moved(-kStep)) / (2 * kStep),
                    0.01 * size)
            << graph[result].primitive->name() << ", input " << i << " of " << to_string(shapes[i]);
      }
    }
  }

  Random random{1};
  std::set<std::string, std::less<>> covered;

 private:
  static constexpr float kStep = 1e-3F;

  /// No step crosses 0, a neighbour's value or another input's.
  Tensor apart_from_kinks(const Shape& shape, int64_t input) {
    Tensor values(shape);
    const Axes order = random.order(static_cast<int>(values.size()));
    for (int64_t i = 0; i < values.size(); ++i) {
      const int64_t rank = (order[i] - values.size() / 2) % 100;
      values.data()[i] = 0.04F * rank + 0.02F + 0.01F * input;
    }
    return values;
  }
};

std::set<std::string, std::less<>> declared_primitives() {
  constexpr std::string_view kMark = "CNNSCOPE_PRIMITIVE(\"";
  std::set<std::string, std::less<>> names;

  for (const auto& entry : std::filesystem::directory_iterator(CNNSCOPE_OPS_FOLDER)) {
    const auto file = MappedFile::open(entry.path());
    for (std::string_view text = file->text(); text.find(kMark) != std::string_view::npos;) {
      text.remove_prefix(text.find(kMark) + kMark.size());
      names.emplace(text.substr(0, text.find('"')));
    }
  }
  return names;
}

void check_elementwise_gradients(GradientCheck& check) {
  using namespace build;
  using enum UnaryOp;
  for (const UnaryOp op : {clamp, leaky_relu, elu, hard_sigmoid, hard_swish, sigmoid, swish, gelu,
                           gelu_tanh, mish, softplus, tanh, erf, exp, abs, sin, cos}) {
    check({{2, 20}}, [&](auto x) { return unary(x[0], {op, 0.2F, 0.6F}); });
  }
  for (const UnaryOp op : {log, sqrt})
    check({{2, 20}}, [&](auto x) { return unary(x[0] + 1, {op}); });
  for (const BinaryOp op :
       {BinaryOp::add, BinaryOp::subtract, BinaryOp::multiply, BinaryOp::maximum, BinaryOp::minimum,
        BinaryOp::prelu, BinaryOp::atan2}) {
    check({{2, 1, 5}, {3, 5}}, [&](auto x) { return binary(op, x[0], x[1]); });
  }
  check({{2, 9}, {9}}, [](auto x) { return x[0] / (x[1] + 1); });
  check({{2, 9}, {9}}, [](auto x) { return binary(BinaryOp::power, x[0] + 1, x[1]); });
  check({{2, 9}, {2, 9}},
        [](auto x) { return where(binary(BinaryOp::less, x[0], x[1]), x[0], x[1] * 3); });
  check({{2, 9}}, [](auto x) {
    x[0].view.value =
        x[0].graph->add(std::make_shared<prim::Gate>(0, 1), {x[0].view.value, x[0].view.value});
    return x[0];
  });
}

void check_movement_gradients(GradientCheck& check) {
  using namespace build;
  check({{2, 3, 4}}, [](auto x) { return reshape(transpose(x[0], {2, 0, 1}), {3, 8}); });
  check({{3, 1}}, [](auto x) { return broadcast_to(x[0], {2, 3, 4}); });
  check({{2, 9}}, [](auto x) { return pad(slice(x[0], 1, 1, 3, 3), {{1, 0}, {2, 1}}, 5); });
  check({{2, 3}, {2, 4}}, [](auto x) { return concatenate(std::array{x[0], x[1], x[0]}, 1); });
  check({{2, 5}}, [](auto x) { return pad(x[0], {{0, 0}, {3, 2}}, PadMode::reflect); });
  for (const ReduceOp op :
       {ReduceOp::sum, ReduceOp::mean, ReduceOp::maximum, ReduceOp::minimum, ReduceOp::product}) {
    check({{2, 5, 2}}, [&](auto x) { return reduce(op, x[0] * 4, {0, 2}, true); });
  }
  check({{2, 7, 3}}, [](auto x) { return softmax(x[0], 1); });
  check({{3, 7}}, [](auto x) { return log_softmax(x[0], 1); });
  check({{3, 7}}, [](auto x) { return standardize(x[0], {1}, 0.01F); });
  check({{2, 3, 4}, {4, 5}}, [](auto x) { return matmul(x[0], x[1]); });
}

void check_indexing_gradients(GradientCheck& check) {
  using namespace build;
  const auto best = [](const Expr& x) { return top_k_indices(x, 3, 1); };
  check({{2, 6}}, [&](auto x) { return take_along_axis(x[0], best(x[0]), 1); });
  check({{2, 6}}, [&](auto x) { return take(x[0], best(x[0]), 1); });
  check({{2, 6}, {2, 3}}, [&](auto x) { return scatter_elements(x[0], best(x[0]), x[1], 1); });
  for (const BinaryOp op :
       {BinaryOp::add, BinaryOp::multiply, BinaryOp::maximum, BinaryOp::minimum}) {
    check({{2, 6}, {2, 9}}, [&](auto x) {
      const Expr thrice =
          concatenate(std::vector(3, top_k_indices(x[0], 3, 1, op != BinaryOp::maximum)), 1);
      return scatter_elements(x[0] * 4, thrice, x[1] * 4, 1, op);
    });
  }
  using enum GridSampling::Outside;
  for (const Filter filter : {Filter::linear, Filter::cubic}) {
    for (const auto outside : {zeros, border, reflection}) {
      check({{2, 4, 5, 2}, {2, 3, 5, 2}}, [&](auto x) {
        return grid_sample(x[0], x[1], {filter, outside});
      });
    }
  }
}

void check_suppression_gradients(GradientCheck& check) {
  using namespace build;
  check({{1, 6, 1}}, [&](auto x) {
    const Expr corners = constant(*x[0].graph, Tensor::filled({1, 6, 4}, 0));
    const Expr pairs = node_like<prim::Suppress>(corners, {corners.view.value, x[0].view.value},
                                                 Suppression{-9, 0.5F, 3, 3});
    return take(x[0], slice(pairs, 2, 0, 1), 1, 1);
  });
}

void check_window_gradients(GradientCheck& check) {
  using namespace build;
  Random& random = check.random;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t groups = random.between(1, 3);
    const bool adjoint = random.chance();
    Shape image = {random.between(1, 2)};
    Shape kernel;
    Window window(trial % 4);
    for (WindowAxis& axis : window) {
      axis = {random.between(2, 3), random.between(1, 3), random.between(1, 2),
              random.between(0, 1), random.between(0, 1)};
      image.push_back(adjoint ? random.between(2, 3) : axis.span() + random.between(0, 3));
      kernel.push_back(axis.size);
    }
    kernel.insert(kernel.end(), {random.between(1, 3), groups * random.between(1, 2)});
    image.push_back(adjoint ? kernel.back() : groups * kernel.end()[-2]);
    const Axes stored = random.order(rank_of(kernel));
    check({image, permuted(kernel, stored)}, [&](auto x) {
      return (adjoint ? transposed_convolution : convolution)(
          x[0], transpose(x[1], inverse_order(stored)), window, groups);
    });
  }
  const Shape shape = {1, 6, 6, 2};
  const Window overlapping(2, {.size = 3, .stride = 2, .pad_begin = 1, .ceil = true});
  const Window tiling(2, {.size = 2, .stride = 2});
  check({shape}, [&](auto x) { return max_pool(relu(x[0]), overlapping); });
  check({shape}, [&](auto x) { return max_pool(relu(x[0]), tiling) + average_pool(x[0], tiling); });
  check({shape}, [&](auto x) {
    const Shape numbering = plane_numbering(shape);
    const Expr switches = as_switches(as_float(max_pool_switches(x[0], tiling, numbering)));
    Expr y = max_unpool(average_pool(x[0], tiling), switches, tiling, shape, numbering) * x[0];
    y.view.value = y.graph->add(
        std::make_shared<prim::PickSwitched>(prim::Switching{tiling, shape, numbering}),
        {y.view.value, switches.view.value});
    return y;
  });
}

TEST(Gradients, EveryPrimitiveHasOneThatMatchesItsValues) {
  GradientCheck check;
  check_elementwise_gradients(check);
  check_movement_gradients(check);
  check_indexing_gradients(check);
  check_suppression_gradients(check);
  check_window_gradients(check);
  EXPECT_EQ(check.covered, declared_primitives()) << "a new primitive needs a case here";
}

TEST(Gradients, TheWayBackKeepsOnlyWhatItReads) {
  Graph graph;
  Random random(2);
  const Expr x = build::input(graph, "x", {1, 8, 8, 3}, 3);
  const Expr linear =
      build::convolution(x, build::constant(graph, random.tensor({3, 3, 3, 4})), Window(2)) + 1;
  const Expr pooled = build::max_pool(build::relu(linear), Window(2, {.size = 2, .stride = 2}));
  EXPECT_TRUE(BackwardPass(graph, {linear.view.value, x.view.value}).is_linear());
  const BackwardPass pass(graph, {pooled.view.value, x.view.value});
  EXPECT_FALSE(pass.is_linear());
  const BackwardPass::Trace trace = pass.forward(std::array{random.tensor(x.shape())});
  ASSERT_EQ(trace.kept.size(), 2);
  for (const Tensor& kept : trace.kept) EXPECT_EQ(kept.shape(), pooled.shape());
}

}  // namespace
}  // namespace cnnscope::testing
