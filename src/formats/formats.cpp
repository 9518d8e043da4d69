#include "formats/formats.h"

#include "core/error.h"
#include "core/mistaken_file.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"

namespace cnnscope {
namespace {

struct ModelFormat {
  bool (*recognizes)(const MappedFile& file);
  std::shared_ptr<const ModelSource> (*open)(const std::filesystem::path& path,
                                             const std::shared_ptr<const MappedFile>& file,
                                             const std::filesystem::path& weights);
};

/// The first that recognizes a file opens it.
constexpr ModelFormat kModelFormats[] = {
    {keras::recognizes, keras::open},
    {onnx::recognizes,
     [](const auto& path, const auto& file, const auto& weights) {
       if (!weights.empty()) fail<UsageError>("an ONNX model has its own weights. Leave them out");
       return onnx::open(path, file);
     }},
};

}  // namespace

OpenedModel open_model(const std::filesystem::path& path, const std::filesystem::path& weights) {
  const std::filesystem::path inner = keras::model_file(path);
  const std::shared_ptr<const MappedFile> file = MappedFile::snapshot(inner);
  for (const ModelFormat& format : kModelFormats) {
    if (format.recognizes(*file)) return {file, format.open(inner, file, weights)};
  }
  refuse_mistaken_file(file->text());
  fail("this is not a Keras or ONNX model. Give a .keras, .h5, .json or .onnx file");
}

}  // namespace cnnscope
