#pragma once

#include <array>
#include <string>
#include <vector>

#include "graph/kinds.h"
#include "model/feed.h"

namespace cnnscope {

/// What computed one column of an output, looking back through all that only moves values.
struct ColumnSource {
  ValueId node = -1;
  FinalActivation::Kind activation = FinalActivation::Kind::none;
  /// Its rows were picked at computed indices, as the best of many are.
  bool picked = false;
  /// It is a convolution's result, with no arithmetic that could have made a box of it.
  bool raw = false;
  /// It is an exponential's.
  bool exponential = false;

  bool is_probability() const { return activation != FinalActivation::Kind::none; }
};

/// A detector's output, with a row for each anchor or query.
struct CandidateTable {
  CandidateTable(const Feed& feed, std::string named, const View& stored);

  int64_t rows() const { return layout.positions; }
  int64_t columns() const { return layout.channels; }
  /// How many columns in a row, from `first` on, are probabilities.
  int64_t probabilities_from(int64_t first) const;

  std::string name;
  View view;
  /// Its positions are the rows in the order that they have, and its channels the columns.
  Layout layout;
  /// The same value, folded into its grid if it has one.
  Layout folded;
  /// Each row's y and x in the input, or NaN. Empty where the rows lie nowhere, as queries do.
  std::vector<std::array<float, 2>> centres;
  std::vector<ColumnSource> sources;
};

}  // namespace cnnscope
