#include "formats/onnx/onnx.h"

#include <algorithm>

#include "core/error.h"
#include "formats/onnx/inputs.h"
#include "formats/onnx/lowering.h"

namespace cnnscope::onnx {
namespace {

void refuse_processor_layout(const GraphProto& graph) {
  if (std::ranges::count(graph.nodes, "com.microsoft.nchwc", &NodeProto::domain) == 0) return;
  fail(
      "ONNX Runtime optimised this file for one kind of processor (NCHWc), which hides its layers. "
      "Use the original, or save it with graph_optimization_level ORT_ENABLE_EXTENDED or lower");
}

class OnnxSource final : public ModelSource {
 public:
  explicit OnnxSource(ModelProto model)
      : model_(std::move(model)),
        info_{fmt::format("ONNX opset {}", model_.opset), describe_inputs(model_), model_.metadata,
              model_.files} {
    info_.producer = model_.producer;
    refuse_processor_layout(model_.graph);
  }

  const ModelInfo& info() const override { return info_; }

  Graph lower(std::span<const Shape> input_shapes, const StandIns& stand_ins) const override {
    return lower_model(model_, info_.inputs, input_shapes, stand_ins);
  }

 private:
  ModelProto model_;
  ModelInfo info_;
};

}  // namespace

bool recognizes(const MappedFile& file) {
  // Protobuf has no signature, but writes fields in order: the IR version, and then one of the
  // producer, its version, the domain, the model's version, its description, graph or opsets.
  // TensorFlow's SavedModel starts alike, with version 1.
  const std::string_view start = file.text();
  constexpr std::string_view kSecondFields = "\x12\x1a\x22\x28\x32\x3a\x42";
  return start.size() >= 3 && start[0] == '\x08' && start[1] >= 2 && start[1] < 64 &&
         kSecondFields.find(start[2]) != std::string_view::npos;
}

std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file) {
  return std::make_shared<const OnnxSource>(parse_model(path, file));
}

}  // namespace cnnscope::onnx
