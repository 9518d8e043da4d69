#include "cnnscope/diff.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/diff/answers.h"
#include "features/diff/culprits.h"
#include "features/diff/report.h"
#include "model/job.h"

namespace cnnscope {
namespace {

DiffParty party_of(const DiffSubject& subject) {
  if (const auto* model = std::get_if<Model>(&subject))
    return {model->path().string(), model->format()};
  const auto& recording = std::get<Recording>(subject);
  DiffParty party{recording.name, counted(std::ssize(recording.arrays), "array")};
  for (const NamedArray& array : recording.arrays) {
    if (!array.problem.empty()) party.unpaired.push_back({array.name, "array", array.problem});
  }
  return party;
}

/// Runs the job.
diffing::Trace trace_of(const Job& job, DiffParty& party, const std::vector<ValueId>& convolutions,
                        std::span<const Tensor> inputs = {}) {
  party.skipped = job.skipped();
  for (const Skipped& layer : party.skipped) {
    party.unpaired.push_back({layer.name, layer.type, "cannot be computed"});
  }
  if (job.layers().empty() && !party.skipped.empty()) {
    fail("{}: {}", party.name, party.skipped[0].reason);
  }
  return diffing::trace_model(*feed_of(job).graph, job.run(job.select({})), convolutions, inputs);
}

/// The numbers of the layers that the user paired. Each side is a list of layers.
std::vector<diffing::Candidate> chosen_pairs(const DiffOptions& options, const auto& a,
                                             const auto& b, const auto& name_of) {
  const auto number_in = [&](const auto& layers, const std::string& name, char letter) {
    std::vector<std::string> names;
    std::ranges::transform(layers, std::back_inserter(names), name_of);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail<UsageError>("{}: {} has no layer '{}'{}", option("pair"), letter, name,
                       suggestion(name, names));
    }
    return static_cast<int>(found - names.begin());
  };
  std::vector<diffing::Candidate> chosen;
  for (const auto& [ours, theirs] : options.pair) {
    const int twin = number_in(b, theirs, 'B');
    if (std::ranges::count(chosen, twin, &diffing::Candidate::second) > 0)
      fail<UsageError>("{}: B's layer '{}' can be in only one pair", option("pair"), theirs);
    chosen.emplace_back(number_in(a, ours, 'A'), twin);
  }
  return chosen;
}

void compare_models(diffing::DiffInputs inputs, const DiffOptions& options, Diff& result) {
  compare_answers(inputs, result);
  const JobPair jobs = inputs.shown();
  result.preprocessing = jobs.preprocessing;
  result.notes.insert(result.notes.begin(), jobs.notes.begin(), jobs.notes.end());
  const auto chosen = chosen_pairs(options, jobs.a.layers(), jobs.b.layers(), &LayerInfo::name);
  const auto convolutions =
      diffing::match_convolutions(*feed_of(jobs.a).graph, *feed_of(jobs.b).graph, chosen);
  std::vector<ValueId> of_a;
  std::vector<ValueId> of_b;
  for (const diffing::ConvolutionMatch& match : convolutions) {
    of_a.push_back(match.a);
    of_b.push_back(match.b);
  }
  diffing::Pairing pairing{trace_of(jobs.a, result.a, of_a), trace_of(jobs.b, result.b, of_b)};
  pairing.pin(chosen);
  pair_models(pairing, convolutions);
  report(pairing, convolutions, false, result);
  // A mistyped name is refused before the long work.
  if (!options.layer.empty()) keep_drawn_pair(pairing, false, options.layer, result);
  find_culprits(pairing, convolutions, inputs, result);
  if (options.layer.empty()) keep_drawn_pair(pairing, false, "", result);
}

}  // namespace

DiffSubject load_diff_subject(const std::filesystem::path& path, const LoadOptions& options) {
  if (path.extension() != ".npz") return Model::load(path, options);
  if (!options.weights.empty() || !options.replace.empty()) {
    fail<UsageError>("{}: weights and replacements are for a model, not for arrays", path.string());
  }
  return Recording{path.string(), read_npz(path)};
}

Diff diff(const DiffSubject& a, const DiffSubject& b, std::span<const Input> inputs,
          const DiffOptions& options) {
  if (!std::isfinite(options.tolerance) || options.tolerance < 0) {
    fail<UsageError>("the tolerance is a share of a layer's size, such as 1e-3, not {}",
                     options.tolerance);
  }
  const ThreadScope threads(options.run.threads);
  Diff result{party_of(a), party_of(b), options.tolerance};
  const auto* model_a = std::get_if<Model>(&a);
  const auto* model_b = std::get_if<Model>(&b);
  if (model_a && model_b) {
    compare_models({*model_a, *model_b, inputs, options}, options, result);
    return result;
  }
  if (!options.preprocess_b.empty()) {
    fail<UsageError>("{} is for two models. Use {}", option("preprocess_b"), option("preprocess"));
  }
  // A model leads the pairing, even where it is B.
  const bool swapped = model_b != nullptr;
  diffing::Pairing pairing{
      .b = diffing::trace_recording(std::get<Recording>(swapped ? a : b).arrays)};
  std::optional<Job> job;
  if (const Model* model = swapped ? model_b : model_a) {
    job = model->prepare(inputs, options.run);
    result.preprocessing = job->preprocessing();
    result.notes = job->notes();
    pairing.a = trace_of(*job, swapped ? result.b : result.a,
                         diffing::convolutions_in(*feed_of(*job).graph), job->inputs());
  } else {
    if (!inputs.empty()) fail<UsageError>("neither side is a model. Leave the input out");
    pairing.a = diffing::trace_recording(std::get<Recording>(a).arrays);
  }
  auto chosen = chosen_pairs(options, (swapped ? pairing.b : pairing.a).layers,
                             (swapped ? pairing.a : pairing.b).layers,
                             [](const diffing::TracedLayer& layer) { return layer.info.name; });
  for (diffing::Candidate& pair : chosen) {
    if (swapped) std::swap(pair.first, pair.second);
  }
  pairing.pin(chosen);
  pair_with_recording(pairing);
  report(pairing, {}, swapped, result);
  keep_drawn_pair(pairing, swapped, options.layer, result);
  return result;
}

Tensor Diff::difference() const {
  const LayerPair& pair = pairs[drawn];
  if (!pair.discrepancy.comparable) {
    fail("'{}' has shape {} in A and {} in B, so one cannot be subtracted from the other",
         pair.a.name, to_string(pair.a.shape), to_string(pair.b.shape));
  }
  return elementwise(BinaryOp::subtract, drawn_b, drawn_a);
}

}  // namespace cnnscope
