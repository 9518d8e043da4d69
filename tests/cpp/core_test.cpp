#include <gtest/gtest.h>

#include <random>

#include "cnnscope/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/window.h"

namespace cnnscope {
namespace {

TEST(Shape, RefusesSizesThatWouldOverflow) {
  EXPECT_THROW(element_count(Shape{int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(element_count(Shape{0, int64_t{1} << 40}), Error);
  EXPECT_THROW(element_count(Shape{2, -1}), Error);
  EXPECT_EQ(element_count(Shape{3, 0, 2}), 0);
}

TEST(Window, SamePaddingPutsTheOddPixelAtTheEnd) {
  WindowAxis axis{.size = 3, .stride = 2};
  axis.pad_same(224);
  EXPECT_EQ(axis.pad_begin, 0);
  EXPECT_EQ(axis.pad_end, 1);
  EXPECT_EQ(axis.output_extent(224), 112);
}

TEST(Text, NamesCannotSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff"), "a\\x1b[2J\\x0a\\xff");
  EXPECT_EQ(printable("畳み込み é"), "畳み込み é");
}

TEST(Memory, LiveTensorsNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Tensor> live(16);
  for (int step = 0; step < 400; ++step) {
    const size_t slot = random() % live.size();
    for (const float value : live[slot].values()) ASSERT_EQ(value, slot);
    live[slot] = Tensor::filled({static_cast<int64_t>(random() % 20000)}, slot);
  }
}

}  // namespace
}  // namespace cnnscope
