// What is found behind an ONNX NonMaxSuppression, in the shapes that exporters give it.
#include <protozero/pbf_writer.hpp>
#include <string>

#include "core/text.h"
#include "formats/onnx/onnx.h"
#include "runtime/plan.h"
#include "testing.h"

namespace cnnscope::testing {
namespace {

/// Each line is "output = Operator inputs... attribute:integer...", and a last one names the
/// outputs. The input x is two candidates, each a box and three scores.
std::string onnx_model(const std::string& lines) {
  std::string file;
  protozero::pbf_writer model(file);
  protozero::pbf_writer(model, 8).add_int64(2, 18);
  protozero::pbf_writer graph(model, 7);
  {
    protozero::pbf_writer input(graph, 11);
    input.add_string(1, "x");
    protozero::pbf_writer type(input, 2);
    protozero::pbf_writer tensor(type, 1);
    tensor.add_int32(1, 1);
    protozero::pbf_writer shape(tensor, 2);
    for (const int extent : {2, 7}) protozero::pbf_writer(shape, 1).add_int64(1, extent);
  }
  for (const std::string_view line : words(lines, '\n')) {
    const std::vector<std::string_view> parts = words(line);
    if (parts.size() < 3 || parts[1] != "=") {
      for (const auto name : parts)
        protozero::pbf_writer(graph, 12).add_string(1, std::string(name));
      continue;
    }
    protozero::pbf_writer node(graph, 1);
    node.add_string(2, std::string(parts[0]));
    node.add_string(4, std::string(parts[2]));
    for (const std::string_view part : std::span(parts).subspan(3)) {
      const std::vector<std::string_view> sides = words(part, ':');
      if (sides.size() == 1) {
        node.add_string(1, std::string(part));
        continue;
      }
      protozero::pbf_writer attribute(node, 5);
      attribute.add_string(1, std::string(sides[0]));
      attribute.add_int64(sides[0] == "value_ints" ? 8 : 3, std::stoi(std::string(sides[1])));
    }
  }
  graph.commit();
  return file;
}

/// The corners followed by the scores, or nothing.
std::vector<float> candidates_of(const std::string& lines) {
  const std::string text = onnx_model(R"(0 = Constant value_ints:0
1 = Constant value_ints:1
2 = Constant value_ints:2
4 = Constant value_ints:4
7 = Constant value_ints:7
boxes = Slice x 0 4 1
scores = Slice x 4 7 1
)" + lines);
  const auto file = std::make_shared<const MappedFile>(std::as_bytes(std::span(text)), nullptr);
  const auto graph = std::make_shared<const Graph>(
      onnx::open("model.onnx", file)->lower(std::vector<Shape>{{2, 7}}, {}));
  if (!graph->candidates) return {};
  const Tensor x({2, 7}, std::vector<float>{4, 6, 8, 10, 1, 3, 2, 5, 7, 12, 14, 6, 4, 5});
  std::vector<float> values;
  for (const View& view : {graph->candidates->corners, graph->candidates->scores}) {
    const Plan plan(graph, {graph->inputs[0].view.value}, {view.value}, {});
    const Tensor part = transposed(plan.run({&x, 1})[0], view.order);
    values.insert(values.end(), part.values().begin(), part.values().end());
  }
  return values;
}

TEST(Candidates, CentresAndSizesBecomeCorners) {
  EXPECT_EQ(candidates_of(R"(b = Unsqueeze boxes 0
turned = Transpose scores
s = Unsqueeze turned 0
y = NonMaxSuppression b s 2 center_point_box:1
y)"),
            (std::vector<float>{0, 1, 8, 11, -1, 0, 11, 14, 1, 3, 2, 6, 4, 5}));
}

/// Filters by the score, and moves each class's boxes away from the others'.
const std::string kOneForAllClasses = R"(label = ArgMax scores axis:1 keepdims:0
passes = NonZero score
places = Transpose passes
kept = GatherND boxes places
kept_label = GatherND label places
kept_score = Compress score score axis:0
column = Unsqueeze kept_label 1
offset = Cast column to:1
moved = Add kept offset
b = Unsqueeze moved 0
row = Unsqueeze kept_score 0
s = Unsqueeze row 0
chosen = NonMaxSuppression b s 2
keep = Gather chosen 2 axis:1
)";
const std::string kGathered = "box = Gather kept keep\nclass = Gather kept_label keep\n";

TEST(Candidates, BoxesAndClassesAreThoseThatTheModelReturns) {
  const std::string best = "score = ReduceMax scores 1 keepdims:0\n" + kOneForAllClasses;
  EXPECT_EQ(candidates_of(best + kGathered + "box class"),
            (std::vector<float>{4, 6, 8, 10, 5, 7, 12, 14, 1, 3, 2, 6, 4, 5}));
  EXPECT_EQ(candidates_of(best + kGathered + "scaled = Add box box\nscaled class"),
            (std::vector<float>{8, 12, 16, 20, 10, 14, 24, 28, 1, 3, 2, 6, 4, 5}));
  const std::string other = "top = ReduceMax scores 1 keepdims:0\nscore = Mul top top\n";
  EXPECT_EQ(candidates_of(other + kOneForAllClasses + kGathered + "box class"),
            (std::vector<float>{4, 6, 8, 10, 5, 7, 12, 14, 0, 9, 0, 36, 0, 0}));
}

TEST(Candidates, ThereAreNoneWhereTheyCouldBeWrong) {
  const std::string best = "score = ReduceMax scores 1 keepdims:0\n" + kOneForAllClasses;
  EXPECT_TRUE(candidates_of(best + "keep").empty());
  EXPECT_TRUE(candidates_of(best + "box = Gather kept keep\nbox").empty());
  EXPECT_TRUE(candidates_of(best + kGathered + "again = NonMaxSuppression b s 2\nbox").empty());
}

}  // namespace
}  // namespace cnnscope::testing
