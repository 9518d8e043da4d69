#include "model/head.h"
#include "testing.h"

namespace cnnscope {
namespace {

Labels assumed_for(Task task, int64_t classes) {
  return assumed_names(task, classes).value_or(AssumedNames()).labels;
}

TEST(AssumedNames, FollowCocosTwoNumberings) {
  const Labels packed = assumed_for(Task::boxes, 80);
  const Labels by_id = assumed_for(Task::boxes, 91);
  EXPECT_EQ(packed.at(0), "person");
  EXPECT_EQ(packed.at(16), "dog");
  EXPECT_EQ(packed.at(79), "toothbrush");
  EXPECT_EQ(by_id.at(1), "person");
  EXPECT_EQ(by_id.at(18), "dog");
  EXPECT_EQ(by_id.at(90), "toothbrush");
}

TEST(AssumedNames, NeedBothTheTaskAndTheCount) {
  EXPECT_EQ(assumed_for(Task::classes, 1000).at(281), "tabby");
  EXPECT_FALSE(assumed_names(Task::classes, 80));
  EXPECT_FALSE(assumed_names(Task::boxes, 1000));
  EXPECT_FALSE(assumed_names(Task::mask, 91));
  EXPECT_FALSE(assumed_names(Task::values, 1000));
}

}  // namespace
}  // namespace cnnscope
