#include "model/model.h"
#include "core/error.h"
#include "formats/formats.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"
#include "formats/pt2/pt2.h"
#include "formats/tflite/tflite.h"

namespace cnnscope {

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  StandIns stand_ins;
  for (const auto& [name, spec] : options.replace) stand_ins[name] = keras::stand_in(spec);
  const std::string name = options.name.empty() ? path.string() : options.name;
  std::error_code ignored;
  ModelFile origin{absolute(path, ignored), options};
  if (!options.weights.empty()) origin.options.weights = absolute(options.weights, ignored);
  auto [file, source] = within(name, [&] {
    if (is_picture(path)) fail("this is a picture, not a model. Name the model first");
    return open_model(path, options.weights);
  });
  origin.file = std::move(file);
  return ModelState::model_of(std::make_shared<const ModelState>(
      name, std::move(source), std::move(stand_ins), std::move(origin)));
}

const std::filesystem::path& Model::path() const { return state_->path; }

const std::vector<std::filesystem::path>& Model::files() const {
  return state_->network.info().files;
}

ModelOrigin Model::origin() const {
  return {state_->origin.path, state_->origin.options, state_->origin.file->text()};
}

const std::string& Model::format() const { return state_->network.info().format; }

const std::map<std::string, std::string>& Model::metadata() const {
  return state_->stated.metadata;
}

std::vector<LayerInfo> Model::inputs() const {
  std::vector<LayerInfo> inputs;
  for (const InputSpec& input : state_->network.info().inputs) {
    inputs.push_back({input.name, "Input", input.shape, input.channel_axis});
  }
  return inputs;
}

std::vector<std::pair<std::string, std::vector<std::string>>> supported_layers(
    std::string_view format) {
  if (format == "onnx") return onnx::supported_operators();
  if (format == "pt2") return pt2::supported_operators();
  if (format == "tflite") return tflite::supported_operators();
  if (format == "keras") return keras::supported_operators();
  fail<UsageError>("there is no format '{}'. Use keras, onnx, pt2 or tflite", format);
}

}  // namespace cnnscope
