#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cnnscope {

using Labels = std::vector<std::string>;

Labels parse_labels(std::string_view text);
/// Empty where no entry holds class names that can be read.
Labels labels_in_metadata(const std::map<std::string, std::string>& metadata);
/// One name for each class, allowing for the background class that some ImageNet models and lists
/// have in front. Nothing where the numbers differ otherwise.
std::optional<Labels> labels_for(Labels labels, int64_t classes);

}  // namespace cnnscope
