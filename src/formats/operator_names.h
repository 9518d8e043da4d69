#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/text.h"

namespace cnnscope {

/// Titled groups of the layers or operators that a format supports.
using OperatorNames = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// The rows of one file of an importer.
template <class Row>
struct OperatorFamily {
  std::string_view title;
  std::span<const Row> (*rows)();
  /// For ONNX, where the operators are not its own.
  std::string_view domain = {};
};

/// Sorted within each family. `names` is the member of a row that has them, separated by spaces.
template <class Row, size_t count>
OperatorNames operator_names(const OperatorFamily<Row> (&families)[count],
                             std::string_view Row::*names) {
  OperatorNames groups;
  for (const auto& family : families) {
    std::vector<std::string> all;
    for (const Row& row : family.rows()) {
      for (const std::string_view name : words(row.*names)) all.emplace_back(name);
    }
    std::ranges::sort(all);
    groups.emplace_back(family.title, std::move(all));
  }
  return groups;
}

}  // namespace cnnscope
