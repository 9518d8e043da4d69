#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/saved_model/bundle.h"

// A SavedModel as the tree of Python objects that were saved. Its graph of operations is not read.
namespace cnnscope::saved_model {

struct Object {
  /// Its attributes or items that are objects too, by name, with their numbers.
  std::vector<std::pair<std::string_view, size_t>> children;
  /// The JSON in which Keras describes a model or a layer, or empty.
  std::string_view metadata;
  /// For a variable: its own name, and its key in the bundle.
  std::string_view variable_name;
  std::string_view key;
};

class Objects {
 public:
  /// `graph` is saved_model.pb. Nothing unless Keras saved it.
  static std::optional<Objects> read(const std::shared_ptr<const MappedFile>& graph,
                                     const FileFinder& find);

  /// The root is number 0.
  const Object& operator[](size_t number) const { return objects_[number]; }
  std::optional<size_t> child(size_t parent, std::string_view name) const;
  /// Null unless the object is a variable that holds numbers.
  ConstantPtr values(size_t variable);

 private:
  Objects(std::shared_ptr<const MappedFile> described_in, const FileFinder& find);

  std::shared_ptr<const MappedFile> described_in_;
  Bundle bundle_;
  std::vector<Object> objects_;
};

}  // namespace cnnscope::saved_model
