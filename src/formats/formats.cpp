#include "formats/formats.h"

#include "core/error.h"
#include "core/mistaken_file.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"
#include "formats/pt2/pt2.h"
#include "formats/tflite/tflite.h"

namespace cnnscope {
namespace {

struct ModelFormat {
  bool (*recognizes)(const MappedFile& file);
  std::shared_ptr<const ModelSource> (*open)(const std::filesystem::path& path,
                                             const std::shared_ptr<const MappedFile>& file,
                                             const std::filesystem::path& weights);
};

template <auto open>
std::shared_ptr<const ModelSource> with_own_weights(const std::filesystem::path& path,
                                                    const std::shared_ptr<const MappedFile>& file,
                                                    const std::filesystem::path& weights) {
  if (!weights.empty()) fail<UsageError>("this model has its own weights. Leave them out");
  return open(path, file);
}

/// The first that recognizes a file opens it.
constexpr ModelFormat kModelFormats[] = {
    {tflite::recognizes, with_own_weights<tflite::open>},
    {pt2::recognizes, with_own_weights<pt2::open>},
    {keras::recognizes, keras::open},
    {onnx::recognizes, with_own_weights<onnx::open>},
};

}  // namespace

OpenedModel open_model(const std::filesystem::path& path, const std::filesystem::path& weights) {
  pt2::refuse_checkpoint_folder(path);
  const std::filesystem::path inner = keras::model_file(path);
  const std::shared_ptr<const MappedFile> file = MappedFile::snapshot(inner);
  pt2::refuse_checkpoint(inner, *file);
  for (const ModelFormat& format : kModelFormats) {
    if (format.recognizes(*file)) return {file, format.open(inner, file, weights)};
  }
  refuse_mistaken_file(file->text());
  fail(
      "this is not a model that cnnscope reads. Give a .keras, .h5, .json, .onnx, .pt2 or .tflite "
      "file, or a SavedModel's folder");
}

}  // namespace cnnscope
