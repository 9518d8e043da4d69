#pragma once

#include <vector>

#include "cnnscope/diff.h"
#include "model/input_series.h"

namespace cnnscope {

/// Two models' jobs on the same input values, each in its own layout.
struct JobPair {
  Job a;
  Job b;
  /// A's. It is B's too, unless the options give B its own.
  Preprocessing preprocessing;
  std::vector<Note> notes;
};

namespace diffing {

/// What two models are run on: one set of inputs, or each of a series of files. The models and
/// the inputs must outlive it.
class DiffInputs {
 public:
  DiffInputs(const Model& a, const Model& b, std::span<const Input> inputs,
             const DiffOptions& options);

  int64_t size() const { return series ? std::ssize(series->pictures) : 1; }
  JobPair prepare(int64_t number) const;
  /// Chooses the input that layers are paired on. From then on, pictures get its size.
  void show(int64_t number);
  const JobPair& shown() const { return shown_.value(); }
  void tell(std::string_view things, int64_t done, int64_t total) const;

  std::optional<InputSeries> series;

 private:
  const Model& a_;
  const Model& b_;
  std::span<const Input> inputs_;
  DiffOptions options_;
  std::optional<JobPair> shown_;
};

}  // namespace diffing
}  // namespace cnnscope
