#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/constant.h"
#include "core/files.h"

namespace cnnscope::saved_model {

/// Opens a file by its path within the model's folder. Null if there is none.
using FileFinder = std::function<std::shared_ptr<const MappedFile>(const std::string& name)>;

/// A TensorFlow checkpoint: an index of keys, and the shards that hold their values.
/// Its protobuf errors are left to the caller.
class Bundle {
 public:
  /// `prefix` is the files' path without their endings.
  Bundle(const FileFinder& find, const std::string& prefix);

  /// The same key gives the same pointer. Null unless it holds numbers.
  ConstantPtr tensor(std::string_view key);
  /// A scalar string, which lives as long as the bundle.
  std::string_view text(std::string_view key) const;

 private:
  std::string_view entry(std::string_view key) const;
  /// An entry's bytes, and the shard that they are in.
  std::pair<std::string_view, std::shared_ptr<const MappedFile>> stored(
      std::string_view entry) const;

  std::shared_ptr<const MappedFile> index_;
  std::vector<std::shared_ptr<const MappedFile>> shards_;
  /// Each is a BundleEntryProto, but for the header under the empty key.
  std::map<std::string, std::string_view, std::less<>> entries_;
  std::map<std::string, ConstantPtr> tensors_;
};

}  // namespace cnnscope::saved_model
