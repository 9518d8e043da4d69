// Convolution and pooling against plain loops, on every instruction set.
#include <limits>

#include "core/threads.h"
#include "ops/convolution.h"
#include "ops/pooling.h"
#include "runtime/plan.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

using prim::ConvolutionMethod;

/// Calls visit(small position, large position, tap) for each tap inside the large array. The
/// positions are flat and leave out the channels.
void for_each_tap(const Window& window, Shape large, Shape small,
                  const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  large.pop_back();
  small.pop_back();
  Shape sizes;
  for (const WindowAxis& axis : window) sizes.push_back(axis.size);
  for_each_position(small, [&](const Shape& at) {
    Shape from = at;
    for_each_position(sizes, [&](const Shape& tap) {
      for (size_t i = 0; i < window.size(); ++i) {
        from[i + 1] =
            at[i + 1] * window[i].stride - window[i].pad_begin + tap[i] * window[i].dilation;
        if (from[i + 1] < 0 || from[i + 1] >= large[i + 1]) return;
      }
      visit(flat_index(small, at), flat_index(large, from), flat_index(sizes, tap));
    });
  });
}

Tensor plain_convolution(const prim::Convolution::Parameters& p, const Tensor& x,
                         const Tensor& kernel, const Shape& shape) {
  const int64_t filters = kernel.shape().back();
  const int64_t depth = kernel.shape().end()[-2];
  std::vector<double> sums(element_count(shape));
  const float* input = x.data();
  const float* weights = kernel.data();
  for_each_tap(p.window, p.transposed ? shape : x.shape(), p.transposed ? x.shape() : shape,
               [&](int64_t small, int64_t large, int64_t tap) {
                 for (int64_t f = 0; f < filters; ++f) {
                   const int64_t first = (large * p.groups + f / (filters / p.groups)) * depth;
                   for (int64_t d = 0; d < depth; ++d) {
                     const double weight = weights[(tap * depth + d) * filters + f];
                     if (p.transposed) {
                       sums[first + d] += weight * input[small * filters + f];
                     } else {
                       sums[small * filters + f] += weight * input[first + d];
                     }
                   }
                 }
               });
  return {shape, std::vector<float>(sums.begin(), sums.end())};
}

struct ConvolutionCase {
  prim::Convolution::Parameters p;
  Tensor x;
  Tensor kernel;
};

ConvolutionCase random_convolution(Random& random, ConvolutionMethod method) {
  const bool winograd =
      method == ConvolutionMethod::winograd2 || method == ConvolutionMethod::winograd4;
  const int64_t spatial = method == ConvolutionMethod::unpacked ? 0
                          : winograd                            ? 2 + random.between(0, 4) / 4
                                                                : random.between(1, 3);
  ConvolutionCase c{{.transposed = random.chance(), .method = method}};
  int64_t inputs = random.between(winograd ? 16 : 1, spatial == 3 ? 18 : 40);
  if (!winograd && random.between(0, 3) == 0) inputs = random.between(1, 4);
  int64_t outputs = random.between(1, random.chance() ? 9 : spatial == 3 ? 20 : 150);
  if (method == ConvolutionMethod::depthwise) {
    c.p.groups = random.between(2, 70);
    inputs = outputs = random.chance() ? 1 : 1 << random.between(1, 3);
    c.p.groups = c.p.groups / inputs + 2;
  } else if (method == ConvolutionMethod::narrow) {
    outputs = random.between(1, 16);
  } else if (method == ConvolutionMethod::direct && random.chance()) {
    c.p.groups = random.between(2, 3);
    outputs = outputs / 4 + 1;
  }
  Shape shape = {random.between(1, 2)};
  Shape kernel;
  for (int64_t i = 0; i < spatial; ++i) {
    WindowAxis axis{random.between(1, spatial == 1 ? 7 : 3), random.between(1, 3),
                    random.between(1, 2), random.between(0, 2), random.between(-1, 2)};
    if (winograd && i >= spatial - 2) axis = {3, 1, axis.dilation, axis.pad_begin, axis.pad_end};
    if (method == ConvolutionMethod::depthwise && i + 1 == spatial && random.chance()) {
      axis = {2 * random.between(1, 3) + 1, random.between(1, 2), 1, axis.pad_begin, axis.pad_end};
    }
    c.p.window.push_back(axis);
    kernel.push_back(axis.size);
    shape.push_back(std::max<int64_t>(axis.span() + 1, c.p.transposed ? 5 : 0) +
                    random.between(0, i + 1 == spatial && spatial < 3 ? 14 : 5 - spatial));
  }
  shape.push_back(c.p.groups * inputs);
  kernel.push_back(c.p.transposed ? outputs : inputs);
  kernel.push_back(c.p.groups * (c.p.transposed ? inputs : outputs));
  c.x = random.tensor(shape);
  c.kernel = random.tensor(kernel);
  // Keras's layout, PyTorch's, or any other.
  const int rank = c.kernel.rank();
  c.p.kernel_order = random.chance() ? identity_order(rank) : random.order(rank);
  if (random.between(0, 2) == 0) {
    for (int i = 0; i < rank; ++i) c.p.kernel_order[i] = i < rank - 2 ? i + 2 : rank - 1 - i;
  }
  return c;
}

Tensor run_convolution(const ConvolutionCase& c, Usage usage, int threads) {
  const auto graph = std::make_shared<Graph>();
  const ValueId x = graph->add_input(c.x.shape());
  const ValueId kernel =
      graph->add_constant(Constant::of(transposed(c.kernel, inverse_order(c.p.kernel_order))));
  const ValueId y = graph->add(std::make_shared<prim::Convolution>(c.p), {x, kernel});
  const ThreadScope scope(threads);
  return Plan(graph, {x}, {y}, {usage}).run({&c.x, 1})[0];
}

void check_convolution(const ConvolutionCase& c) {
  Tensor want;
  on_every_target([&] {
    const Tensor got = run_convolution(c, Usage::once, 1);
    if (!want) want = plain_convolution(c.p, c.x, c.kernel, got.shape());
    ASSERT_TRUE(close_to(got, want, 1e-5));
    ASSERT_TRUE(close_to(run_convolution(c, Usage::repeated, 2), got, 0));
  });
}

class ConvolutionMethods : public ::testing::TestWithParam<ConvolutionMethod> {};

TEST_P(ConvolutionMethods, MatchPlainLoopsOnRandomShapes) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    check_convolution(random_convolution(random, GetParam()));
  }
}

TEST_P(ConvolutionMethods, KeepAnInfinityWhereItBelongs) {
  Random random(7);
  ConvolutionCase c = random_convolution(random, GetParam());
  c.x.data()[c.x.size() / 2] = std::numeric_limits<float>::infinity();
  check_convolution(c);
}

INSTANTIATE_TEST_SUITE_P(Kernels, ConvolutionMethods,
                         ::testing::Values(ConvolutionMethod::direct, ConvolutionMethod::depthwise,
                                           ConvolutionMethod::unpacked, ConvolutionMethod::narrow,
                                           ConvolutionMethod::winograd2,
                                           ConvolutionMethod::winograd4));

TEST(Convolution, WorkLargerThanTheCacheIsSplitRightly) {
  Random random(1);
  for (const auto method : {ConvolutionMethod::direct, ConvolutionMethod::winograd4}) {
    const Window window(2, WindowAxis{3, 1, 1, 1, 1});
    const prim::Convolution::Parameters p{window, 1, false, identity_order(4), method};
    check_convolution({p, random.tensor({1, 5, 6, 150}), random.tensor({3, 3, 150, 200})});
    check_convolution({p, random.tensor({1, 50, 53, 17}), random.tensor({3, 3, 17, 10})});
  }
  // Three of its four phases have no taps.
  const prim::Convolution::Parameters spreading{Window(2, WindowAxis{1, 2}), 64, true,
                                                identity_order(4)};
  check_convolution({spreading, random.tensor({1, 130, 130, 64}), random.tensor({1, 1, 1, 64})});
  check_convolution({{{}, 1, false, {0, 1}}, random.tensor({500, 430}), random.tensor({430, 420})});
}

/// Wide enough for the kernel that passes over zeros, with a fifth of the input left.
ConvolutionCase mostly_zeros(Random& random) {
  const int64_t inputs = random.between(32, 140);
  const int64_t outputs = 16 * (random.chance() ? random.between(4, 11) : 4 * random.between(2, 5));
  const WindowAxis across{random.between(1, 3), random.between(1, 2), 1, random.between(0, 1), 0};
  const bool adjoint = random.chance();
  ConvolutionCase c{
      {{across}, 1, adjoint, identity_order(3), ConvolutionMethod::direct},
      random.tensor({1, random.between(36, random.chance() ? 50 : 130), inputs}),
      random.tensor({across.size, adjoint ? outputs : inputs, adjoint ? inputs : outputs})};
  for (float& value : c.x.values()) value = value > 1.2F ? value : 0;
  return c;
}

TEST(Convolution, PassingOverZerosChangesNoBit) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ConvolutionCase c = mostly_zeros(random);
    check_convolution(c);
    // With dense items after it, the same input goes through the ordinary kernel.
    ConvolutionCase mixed = c;
    mixed.x = random.tensor({4, c.x.shape()[1], c.x.shape()[2]});
    std::ranges::copy(c.x.values(), mixed.x.data());
    const Tensor alone = run_convolution(c, Usage::repeated, 2);
    const Tensor batch = run_convolution(mixed, Usage::repeated, 2);
    ASSERT_TRUE(close_to(Tensor::borrow(alone.shape(), batch.data()), alone, 0));
  }
}

TEST(Convolution, PassingOverZerosKeepsWhatIsNotFinite) {
  Random random(1);
  ConvolutionCase c = mostly_zeros(random);
  c.p = {{WindowAxis{1}}, 1, false, identity_order(3), ConvolutionMethod::direct};
  c.kernel = random.tensor({1, c.x.shape()[2], 128});
  c.x.data()[c.x.size() / 2] = std::nanf("");
  check_convolution(c);
  // Zero times this is NaN.
  c.kernel.values().back() = std::numeric_limits<float>::infinity();
  check_convolution(c);
}

TEST(MaxPool, ValuesAndSwitchesMatchPlainLoops) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Window window(random.between(1, 3));
    Shape shape = {random.between(1, 2)};
    for (WindowAxis& axis : window) {
      axis = {random.between(2, 3), random.between(1, 3), 1,
              random.between(0, 1), random.between(0, 1), random.chance()};
      shape.push_back(random.between(3, window.size() == 3 ? 6 : 17));
    }
    const int64_t channels = shape.emplace_back(random.between(1, 50));
    Tensor x = random.tensor(shape);
    // Ties, which go to the first position.
    for (float& value : x.values()) value = std::round(value * 2);
    x.data()[0] = std::nanf("");

    Tensor values = Tensor::filled(windowed_shape(window, shape), -1e9F);
    std::vector<int32_t> switches(values.size());
    for_each_tap(window, shape, values.shape(), [&](int64_t small, int64_t large, int64_t) {
      for (int64_t c = 0; c < channels; ++c) {
        const float value = x.data()[large * channels + c];
        if (!(value > values.data()[small * channels + c]) && !std::isnan(value)) continue;
        values.data()[small * channels + c] = value;
        switches[small * channels + c] = large * channels + c;
      }
    });
    on_every_target([&] {
      ASSERT_TRUE(close_to(evaluate(prim::MaxPool(window), {&x, 1}), values, 0));
      const Tensor got =
          evaluate(prim::MaxPoolSwitches({window, shape, strides_of(shape)}), {&x, 1});
      ASSERT_EQ(std::vector(got.indices(), got.indices() + got.size()), switches);
      const Tensor both =
          evaluate(prim::MaxPoolSwitches({window, shape, strides_of(shape)}, true), {&x, 1});
      ASSERT_EQ(std::vector(both.indices(), both.indices() + got.size()), switches);
      ASSERT_TRUE(close_to(Tensor::borrow(got.shape(), both.data() + got.size()), values, 0));
    });
  }
}

}  // namespace
}  // namespace cnnscope::testing
