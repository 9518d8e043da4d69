#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cnnscope/error.h"
#include "cnnscope/ops.h"
#include "core/random.h"

namespace cnnscope {
namespace {

std::vector<float> sampled_values(const Tensor& tensor) {
  return {tensor.values().begin(), tensor.values().end()};
}

TEST(Sampling, UnpoolsInThreeWays) {
  const Tensor x({1, 4, 1}, std::vector<float>{1, 3, 4, 2});
  const auto [pooled, switches] = ops::max_pool_with_switches(x);
  using ::testing::ElementsAre;
  EXPECT_THAT(sampled_values(ops::nearest_unpool(pooled)), ElementsAre(3, 3, 4, 4));
  EXPECT_THAT(sampled_values(ops::bed_of_nails_unpool(pooled)), ElementsAre(3, 0, 4, 0));
  EXPECT_THAT(sampled_values(ops::max_unpool(pooled, switches)), ElementsAre(0, 3, 4, 0));
  EXPECT_THROW(ops::max_unpool(pooled, pooled), Error);
}

TEST(Sampling, AnyTwoOperandsGiveTheThird) {
  const ops::ConvOptions options{
      .strides = {2, 1}, .padding = "same", .dilation = {1, 2}, .threads = 1};
  // The small one is factored, and the large one iterated.
  for (const int64_t extent : {6, 40}) {
    const Tensor x = uniform_tensor({2, extent, extent, 2}, -1, 1, 2);
    const Tensor kernel = uniform_tensor({3, 3, 2, 12}, -1, 1, 3);
    const Tensor y = ops::conv(x, kernel, options);
    for (const auto& [found, wanted] :
         {std::pair{ops::deconvolve(y, kernel, x.shape(), options), x},
          {ops::estimate_kernel(x, y, {3}, options), kernel}}) {
      EXPECT_TRUE(found.exact);
      EXPECT_THAT(sampled_values(found.x),
                  ::testing::Pointwise(::testing::FloatNear(1e-4), sampled_values(wanted)));
    }
  }
}

}  // namespace
}  // namespace cnnscope
