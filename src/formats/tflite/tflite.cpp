#include "formats/tflite/tflite.h"

#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "core/text.h"
#include "formats/tflite/lowering.h"

namespace cnnscope::tflite {
namespace {

/// Every window reads channels last, so a model that takes them first starts by moving them.
bool starts_with_window(const Subgraph& graph) {
  for (const Operation& op : graph.operations) {
    if (is_one_of(op.type, "TRANSPOSE RESHAPE EXPAND_DIMS")) break;
    if (op.type.ends_with("_2D") || op.type == "CONV_3D") return true;
  }
  return false;
}

InputSpec describe_input(const TensorInfo& tensor, bool channels_last) {
  if (!tensor.problem.empty()) {
    fail("input '{}' is a tensor {}. Convert the model with an input of plain numbers", tensor.name,
         tensor.problem);
  }
  InputSpec spec{tensor.name, tensor.shape};
  for (int64_t& extent : spec.shape) extent = std::max<int64_t>(extent, -1);
  spec.channel_axis =
      channels_last ? rank_of(spec.shape) - 1 : likely_channel_axis(spec.shape, true);
  spec.integer = tensor.is_integer() && !tensor.codes;
  if (const ElementTraits traits = traits_of(tensor.type); tensor.codes && traits.bits == 8) {
    spec.levels = {tensor.codes->zero - static_cast<float>(traits.lowest()),
                   1 / tensor.codes->scale};
  }
  return spec;
}

class TfliteSource final : public ModelSource {
 public:
  TfliteSource(const std::filesystem::path& path, const std::shared_ptr<const MappedFile>& file)
      : model_(file), info_{"TensorFlow Lite", {}, read_metadata(model_), {path}} {
    const Subgraph& graph = model_.subgraphs[0];
    if (graph.inputs.size() > limits::kModelInputs) {
      fail("the model is past the limit of {} inputs", limits::kModelInputs);
    }
    for (const Operation& op : graph.operations) {
      const std::span<const Operator> own = mediapipe_operators();
      if (std::ranges::count(own, op.type, &Operator::name) > 0) info_.producer = "mediapipe";
    }
    const bool channels_last = starts_with_window(graph);
    for (const int64_t i : graph.inputs)
      info_.inputs.push_back(describe_input(graph.tensors[i], channels_last));
  }

  const ModelInfo& info() const override { return info_; }

  Graph lower(std::span<const Shape> input_shapes, const StandIns& stand_ins) const override {
    return lower_model(model_, info_.inputs, input_shapes, stand_ins);
  }

 private:
  ModelFile model_;
  ModelInfo info_;
};

}  // namespace

bool recognizes(const MappedFile& file) {
  return file.text().size() >= 8 && file.text().substr(4, 4) == schema::ModelIdentifier();
}

std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file) {
  return std::make_shared<const TfliteSource>(path, file);
}

}  // namespace cnnscope::tflite
