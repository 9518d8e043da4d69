#include "cnnscope/diff.h"

#include <cmath>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/diff/inputs.h"
#include "features/diff/report.h"
#include "model/job.h"
#include "model/layout.h"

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

void check_layer_count(const DiffParty& party, size_t count) {
  if (count > limits::kComparedLayers) {
    fail("{}: it has {} layers, past diff's limit of {}", party.name, count,
         limits::kComparedLayers);
  }
}

diffing::Side side_of(const Recording& recording, const DiffParty& party) {
  check_layer_count(party, recording.arrays.size());
  return diffing::recorded_side(recording.arrays);
}

/// Runs the job.
diffing::Side side_of(const Job& job, DiffParty& party, const std::vector<ValueId>& convolutions,
                      std::span<const Tensor> inputs = {}) {
  party.skipped = job.skipped();
  for (const Skipped& layer : party.skipped) {
    party.unpaired.push_back({layer.name, layer.type, "cannot be computed"});
  }
  if (job.layers().empty() && !party.skipped.empty()) {
    fail("{}: {}", party.name, party.skipped[0].reason);
  }
  return diffing::model_side(*feed_of(job).graph, job.run(job.select({})), convolutions, inputs);
}

void compare_models(const Model& a, const Model& b, std::span<const Input> inputs,
                    const DiffOptions& options, Diff& result) {
  const TwinJobs jobs = prepare_twins(a, b, inputs, options);
  result.preprocessing = jobs.preprocessing;
  result.notes = jobs.notes;
  check_layer_count(result.a, jobs.a.layers().size());
  check_layer_count(result.b, jobs.b.layers().size());
  const std::vector<diffing::Twins> convolutions =
      diffing::match_convolutions(*feed_of(jobs.a).graph, *feed_of(jobs.b).graph);
  std::vector<ValueId> of_a;
  std::vector<ValueId> of_b;
  for (const diffing::Twins& twins : convolutions) {
    of_a.push_back(twins.a);
    of_b.push_back(twins.b);
  }
  const diffing::Side first = side_of(jobs.a, result.a, of_a);
  const diffing::Side second = side_of(jobs.b, result.b, of_b);
  diffing::Pairing pairing(first, second);
  pair_models(pairing, convolutions);
  report(pairing, convolutions, false, options.layer, result);
}

void compare_with_recording(const diffing::Side& first, const Recording& recording, bool swapped,
                            const DiffOptions& options, Diff& result) {
  const diffing::Side second = side_of(recording, swapped ? result.a : result.b);
  diffing::Pairing pairing(first, second);
  pair_with_recording(pairing);
  report(pairing, {}, swapped, options.layer, result);
}

}  // namespace

DiffSubject load_diff_subject(const std::filesystem::path& path, const LoadOptions& options) {
  if (path.extension() != ".npz") return Model::load(path, options);
  if (!options.weights.empty() || !options.replace.empty()) {
    fail<UsageError>("{}: weights and stand-ins are for a model, not for arrays", path.string());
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
    compare_models(*model_a, *model_b, inputs, options, result);
    return result;
  }
  if (!options.preprocess_b.empty()) {
    fail<UsageError>("{} is for two models. Use {}", option("preprocess_b"), option("preprocess"));
  }
  if (!model_a && !model_b) {
    if (!inputs.empty()) fail<UsageError>("neither side is a model. Leave the input out");
    compare_with_recording(side_of(std::get<Recording>(a), result.a), std::get<Recording>(b), false,
                           options, result);
    return result;
  }
  const bool swapped = model_b != nullptr;
  const Job job = (swapped ? model_b : model_a)->prepare(inputs, options.run);
  DiffParty& party = swapped ? result.b : result.a;
  result.preprocessing = job.preprocessing();
  result.notes = job.notes();
  check_layer_count(party, job.layers().size());
  std::vector<ValueId> convolutions;
  const Graph& graph = *feed_of(job).graph;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (diffing::is_landmark(graph, id)) convolutions.push_back(id);
  }
  compare_with_recording(side_of(job, party, convolutions, job.inputs()),
                         std::get<Recording>(swapped ? a : b), swapped, options, result);
  return result;
}

Tensor Diff::difference() const {
  const LayerPair& pair = pairs[drawn];
  if (!pair.discrepancy.comparable) {
    fail("'{}' has shape {} and its twin {}, so one cannot be subtracted from the other",
         pair.a.name, to_string(pair.a.shape), to_string(pair.b.shape));
  }
  return elementwise(BinaryOp::subtract, drawn_b, drawn_a);
}

}  // namespace cnnscope
