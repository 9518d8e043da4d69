#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/figure.h"
#include "cnnscope/model.h"
#include "cnnscope/predictions.h"

namespace cnnscope {

struct PredictOptions {
  RunOptions run = {};
  LabelSource labels = {};
  /// The least score of a box. The default is the usual one of the detector's family.
  std::optional<double> threshold = {};
  /// Each result keeps a copy of its picture with at most this side, to be drawn. 0 keeps none.
  int64_t kept_side = 800;
};

/// What came of one input.
struct Predicted {
  /// Empty for an input in memory.
  std::filesystem::path input;
  /// Which item of an array's batch, where it has several.
  std::optional<int64_t> item = {};
  /// Why this one of several pictures could not be used. It then has no answer.
  std::string failure = {};
  /// Its notes begin with the job's.
  Answer answer = {};
  /// Where the options change the model or the picture, the answer without that.
  std::optional<Answer> before = {};
  /// The layers that cannot be computed, where that costs an output.
  std::vector<Skipped> skipped = {};

  /// One line, in ASCII.
  std::string json() const;
  /// The answer for a terminal, after the one from before any change.
  std::vector<std::string> lines() const;
  /// The same in a few words.
  std::string brief() const;
};

/// Hands over each result in order, with how many there are. An input may be a folder. Several
/// pictures are each run alone, on a thread each.
void predict(const Model& model, std::span<const Input> inputs, const PredictOptions& options,
             const std::function<void(const Predicted&, int64_t total)>& listener);

/// The answer for a terminal, and in a few words.
std::vector<std::string> describe(const Answer& answer);
std::string brief(const Answer& answer);

/// Each pixel's class at the picture's own size, or -1 where the mask does not reach. A mask that
/// is not known to lie in the picture keeps its own size.
Tensor mask_of(const Answer& answer);

inline constexpr size_t kMostOnSheet = 60;

/// The picture, with the answer on it or beside it.
Figure draw(const Predicted& result);
/// The first kMostOnSheet on one sheet.
Figure draw(std::span<const Predicted> results);

}  // namespace cnnscope
