#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/model.h"

namespace cnnscope {

using Labels = std::vector<std::string>;

Labels parse_labels(std::string_view text);
/// The names in a file or, without one, in a model's metadata. They may be none.
struct ClassNames {
  ClassNames() = default;
  ClassNames(const Model& model, const std::filesystem::path& labels_file);

  Labels names;
  std::filesystem::path file;
};
/// One name for each class, allowing for the background class that some ImageNet models and lists
/// have in front. Nothing where the numbers differ otherwise.
std::optional<Labels> labels_for(Labels labels, int64_t classes);

}  // namespace cnnscope
