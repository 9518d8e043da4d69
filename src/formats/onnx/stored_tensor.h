#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/constant.h"
#include "core/files.h"
#include "formats/element_type.h"

namespace cnnscope::onnx {

using Integers = std::vector<int64_t>;

/// Integer constants of up to this many values may be shapes or bounds, and are kept exactly.
inline constexpr int64_t kShapeLikeValues = 64;

/// `values` if float32 would round any of them, or else null.
std::shared_ptr<const Integers> kept_if_wide(Integers values);

/// An initializer, or an attribute's tensor.
struct StoredTensor {
  std::string_view name;
  ElementType type = ElementType::undefined;
  /// Null for a type that cannot be read.
  ConstantPtr values;
  /// See Value::wide.
  std::shared_ptr<const Integers> wide;
};

/// Finds tensors' values, in the model file or beside it, without loading them.
class TensorReader {
 public:
  TensorReader(std::filesystem::path model, std::shared_ptr<const MappedFile> file)
      : model_(std::move(model)), file_(std::move(file)), files_{model_} {}

  /// Reads a TensorProto that lies in the model file.
  StoredTensor read(std::string_view message);
  /// The model file, and those that the tensors read so far lie in.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  const std::shared_ptr<const MappedFile>& external_file(std::string_view location);

  std::filesystem::path model_;
  std::shared_ptr<const MappedFile> file_;
  std::vector<std::filesystem::path> files_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> external_files_;
};

/// Reads a StringStringEntryProto.
std::pair<std::string_view, std::string_view> read_entry(std::string_view message);

}  // namespace cnnscope::onnx
