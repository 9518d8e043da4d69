// Element-wise functions, reductions and resampling against plain loops, on every instruction set.
#include <limits>
#include <map>
#include <numbers>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/resample.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

double plain_unary(const UnaryFunction& f, double x) {
  using enum UnaryOp;
  const auto clip = [](double v, double low, double high) {
    return v < low ? low : v > high ? high : v;
  };
  const double logistic = 1 / (1 + std::exp(-x));
  const double soft = x > 30 ? x : std::log1p(std::exp(x));
  const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  const std::map<UnaryOp, double> values = {{clamp, clip(x, f.a, f.b)},
                                            {leaky_relu, x > 0 ? x : f.a * x},
                                            {elu, f.b * (x > 0 ? x : f.a * std::expm1(x))},
                                            {hard_sigmoid, clip(f.a * x + f.b, 0, 1)},
                                            {hard_swish, x * clip(x / 6 + 0.5, 0, 1)},
                                            {sigmoid, logistic},
                                            {swish, x * logistic},
                                            {gelu, x * std::erfc(-x / std::numbers::sqrt2) / 2},
                                            {gelu_tanh, x * (1 + std::tanh(cubic)) / 2},
                                            {mish, x * std::tanh(soft)},
                                            {softplus, soft},
                                            {tanh, std::tanh(x)},
                                            {erf, std::erf(x)},
                                            {exp, std::exp(x)},
                                            {log, std::log(x)},
                                            {sqrt, std::sqrt(x)},
                                            {abs, std::abs(x)},
                                            {sign, x > 0   ? 1
                                                   : x < 0 ? -1
                                                           : x},
                                            {floor, std::floor(x)},
                                            {ceil, std::ceil(x)},
                                            {round, std::nearbyint(x)},
                                            {round_away, std::round(x)},
                                            {truncate, std::trunc(x)},
                                            {sin, std::sin(x)},
                                            {cos, std::cos(x)},
                                            {erfc, std::erfc(x)},
                                            {tan, std::tan(x)},
                                            {asin, std::asin(x)},
                                            {acos, std::acos(x)},
                                            {atan, std::atan(x)},
                                            {sinh, std::sinh(x)},
                                            {cosh, std::cosh(x)},
                                            {asinh, std::asinh(x)},
                                            {acosh, std::acosh(x)},
                                            {atanh, std::atanh(x)}};
  return values.at(f.op);
}

void expect_each_near(const Tensor& got, const Tensor& x, const std::vector<float>& want,
                      double tolerance) {
  for (int64_t i = 0; i < x.size(); ++i) {
    const float value = got.data()[i];
    if (value == want[i] || (std::isnan(value) && std::isnan(want[i]))) continue;
    ASSERT_NEAR(value, want[i], tolerance * std::max(std::abs(want[i]), 0.25F))
        << "at " << x.data()[i];
  }
}

TEST(Unary, ValuesAndSlopesMatchTheStandardLibrary) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> ordinary;
  for (int i = -150; i <= 150; ++i) ordinary.push_back(i * 0.0613F + 0.0171F);
  std::vector<float> all = ordinary;
  all.insert(all.end(), {0, 1e-6F, 0.5F, 2.5F, 88.5F, 100, -100, 1e10F, -1e10F, kInfinity,
                         -kInfinity, std::nanf("")});
  for (int op = 0; op <= static_cast<int>(UnaryOp::atanh); ++op) {
    SCOPED_TRACE(op);
    const UnaryFunction f{static_cast<UnaryOp>(op), 0.2F, 1.5F};
    std::vector<float> values;
    std::vector<float> slopes;
    values.reserve(all.size());
    slopes.reserve(ordinary.size());
    for (const double x : all) values.push_back(plain_unary(f, x));
    std::vector<float> defined = ordinary;
    std::erase_if(defined, [&](float x) { return std::isnan(plain_unary(f, x)); });
    for (const double x : defined) {
      slopes.push_back((plain_unary(f, x + 1e-6) - plain_unary(f, x - 1e-6)) / 2e-6);
    }
    on_every_target([&] {
      const Tensor x({std::ssize(all)}, all);
      expect_each_near(evaluate(prim::Unary(f), {&x, 1}), x, values, 2e-6);
      const Tensor smooth({std::ssize(defined)}, defined);
      expect_each_near(evaluate(prim::Unary({f.op, f.a, f.b, true}), {&smooth, 1}), smooth, slopes,
                       2e-5);
    });
  }
}

Shape random_shape(Random& random) {
  Shape shape(random.between(1, 4));
  for (int64_t& extent : shape) extent = random.between(1, 6);
  shape[random.between(0, rank_of(shape) - 1)] = random.between(1, random.chance() ? 40 : 300);
  return shape;
}

float broadcast_value(const Tensor& x, Shape at) {
  for (int axis = 0; axis < x.rank(); ++axis) at[axis] %= x.shape()[axis];
  return x.data()[flat_index(x.shape(), at)];
}

TEST(Binary, BroadcastsAsPlainLoopsDo) {
  for (unsigned seed = 0; seed < 56; ++seed) {
    Random random(seed);
    const Shape full = random_shape(random);
    std::vector<Tensor> operands;
    for (int i = 0; i < 2; ++i) {
      Shape shape = full;
      for (int64_t& extent : shape) extent = random.between(0, 2) == 0 ? 1 : extent;
      for (float& value : operands.emplace_back(random.tensor(shape)).values())
        value = std::round(value * 2);
    }
    const unsigned op = seed % 14;
    Tensor want(broadcast_shapes(operands[0].shape(), operands[1].shape()));
    for_each_position(want.shape(), [&](const Shape& at) {
      const float x = broadcast_value(operands[0], at);
      const float y = broadcast_value(operands[1], at);
      const float results[] = {x + y,
                               x - y,
                               x * y,
                               x / y,
                               std::max(x, y),
                               std::min(x, y),
                               std::pow(x, y),
                               std::atan2(x, y),
                               x == y ? 1.F : 0,
                               x < y ? 1.F : 0,
                               x <= y ? 1.F : 0,
                               x > 0 ? x : x * y,
                               y != 0 ? x : 0,
                               y == 0 ? x : 0};
      want.data()[flat_index(want.shape(), at)] = results[op];
    });
    on_every_target([&] {
      ASSERT_TRUE(close_to(evaluate(prim::Binary(static_cast<BinaryOp>(op)), operands), want, 0))
          << seed;
    });
  }
}

TEST(Transpose, MovesEveryValueExactly) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Random random(seed);
    // Several blocks, and 2, 3 or 4 planes parted and interleaved.
    const Shape fixed[] = {{150, 2, 170}, {9, 37, 2},    {9, 2, 37},   {9005, 3},
                           {3, 9005},     {9, 37, 2, 2}, {2, 9, 2, 37}};
    const Axes orders[] = {{2, 1, 0}, {0, 2, 1},    {0, 2, 1},   {1, 0},
                           {1, 0},    {2, 0, 3, 1}, {1, 3, 0, 2}};
    const Tensor x = random.tensor(seed < std::size(fixed) ? fixed[seed] : random_shape(random));
    const Axes order = seed < std::size(fixed) ? orders[seed] : random.order(x.rank());
    Tensor want(permuted(x.shape(), order));
    for_each_position(x.shape(), [&](const Shape& at) {
      want.data()[flat_index(want.shape(), permuted(at, order))] =
          x.data()[flat_index(x.shape(), at)];
    });
    on_every_target([&] { ASSERT_TRUE(close_to(transposed(x, order), want, 0)) << seed; });
  }
}

TEST(Reduce, MatchesPlainLoops) {
  for (unsigned seed = 0; seed < 56; ++seed) {
    Random random(seed);
    const auto op = static_cast<ReduceOp>(seed % 7);
    Tensor x = random.tensor(random_shape(random));
    for (float& value : x.values()) value = 1 + value / 64;
    Axes axes = random.order(x.rank());
    axes.resize(op >= ReduceOp::argmax ? 1 : random.between(1, x.rank()));
    Shape shape = x.shape();
    for (const int axis : axes) shape[axis] = 1;
    std::vector<std::vector<double>> groups(element_count(shape));
    for_each_position(x.shape(), [&](const Shape& at) {
      Shape to = at;
      for (const int axis : axes) to[axis] = 0;
      groups[flat_index(shape, to)].push_back(x.data()[flat_index(x.shape(), at)]);
    });
    Tensor want(shape);
    for (int64_t i = 0; i < want.size(); ++i) {
      const std::vector<double>& g = groups[i];
      const double sum = std::accumulate(g.begin(), g.end(), 0.0);
      const auto most = std::max_element(g.begin(), g.end());
      const auto least = std::min_element(g.begin(), g.end());
      const double results[] = {sum,
                                sum / g.size(),
                                *most,
                                *least,
                                std::accumulate(g.begin(), g.end(), 1.0, std::multiplies()),
                                1.0 * (most - g.begin()),
                                1.0 * (least - g.begin())};
      want.data()[i] = results[seed % 7];
    }
    on_every_target([&] {
      ASSERT_TRUE(close_to(evaluate(prim::Reduce(op, axes), {&x, 1}), want, 1e-5)) << seed;
    });
  }
}

TEST(RowNormalisations, MatchPlainLoops) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const Tensor x = random.tensor(random_shape(random));
    const int64_t columns = x.shape().back();
    Tensor softmax(x.shape());
    Tensor logarithm(x.shape());
    Tensor standard(x.shape());
    for (int64_t first = 0; first < x.size(); first += columns) {
      double exponentials = 0;
      double mean = 0;
      double squares = 0;
      for (const double value : x.values().subspan(first, columns)) {
        exponentials += std::exp(value);
        mean += value / columns;
        squares += value * value / columns;
      }
      for (int64_t i = first; i < first + columns; ++i) {
        const double value = x.data()[i];
        softmax.data()[i] = std::exp(value) / exponentials;
        logarithm.data()[i] = std::log(std::exp(value) / exponentials);
        standard.data()[i] = (value - mean) / std::sqrt(squares - mean * mean + 0.01);
      }
    }
    on_every_target([&] {
      ASSERT_TRUE(close_to(evaluate(prim::Softmax(false), {&x, 1}), softmax, 1e-5));
      ASSERT_TRUE(close_to(evaluate(prim::Softmax(true), {&x, 1}), logarithm, 1e-5));
      ASSERT_TRUE(close_to(evaluate(prim::Standardize(0.01F), {&x, 1}), standard, 1e-5));
    });
  }
}

TEST(Resample, EqualsOneAxisAtATime) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Tensor x = random.tensor(random_shape(random));
    Axes axes = random.order(x.rank());
    axes.resize(random.between(1, x.rank()));
    std::vector<AxisMap> maps;
    Tensor want = x;
    for (const int axis : axes) {
      AxisMap& map = maps.emplace_back(AxisMap{axis, x.shape()[axis]});
      for (int64_t outputs = random.between(1, 9); outputs > 0; --outputs) {
        for (int64_t taps = seed % 2 == 0 ? 1 : random.between(0, 3); taps > 0; --taps) {
          map.table.add(random.between(0, map.input_extent - 1),
                        seed % 2 == 0 ? 1 : random.between(-4, 4) / 3.F);
        }
        map.table.finish_output();
      }
      const Tensor from = want;
      Shape shape = from.shape();
      shape[axis] = map.output_extent();
      want = Tensor::filled(shape, 0);
      for_each_position(shape, [&](const Shape& at) {
        Shape source = at;
        for (const kernels::Tap& tap : map.table[at[axis]]) {
          source[axis] = tap.index;
          want.data()[flat_index(shape, at)] +=
              tap.weight * from.data()[flat_index(from.shape(), source)];
        }
      });
    }
    on_every_target([&] {
      ASSERT_TRUE(close_to(evaluate(prim::Resample(maps), {&x, 1}), want, seed % 2 * 1e-5)) << seed;
    });
  }
}

}  // namespace
}  // namespace cnnscope::testing
