#include "cnnscope/predict.h"

#include <algorithm>
#include <tuple>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/text.h"
#include "model/backdrop.h"
#include "model/changes.h"
#include "model/head.h"
#include "model/input_series.h"
#include "model/records.h"
#include "render/raster.h"
#include "runtime/rerun.h"

namespace cnnscope {
namespace {

/// Runs the job, and then again what its changes reach, without them.
auto with_and_without_changes(const JobState& job, const std::vector<ValueId>& wanted) {
  const Feed& feed = job.feed;
  std::vector<ValueId> changed;
  Rerun::Change undo;
  if (const InputFeed& input = feed.main_input(); !input.masks.empty()) {
    const Tensor& own = job.unmasked;
    undo.part = support_of(elementwise(BinaryOp::subtract, own, job.inputs[input.number]));
    if (std::ranges::any_of(undo.part, &Interval::empty)) undo.part.assign(own.rank(), {0, 0});
    undo.values = {part_of(own, undo.part)};
    changed = {input.node};
  }
  if (feed.changes) {
    changed.insert(changed.end(), feed.changes->switches.begin(), feed.changes->switches.end());
    undo.values.insert(undo.values.end(), feed.changes->neutral.begin(),
                       feed.changes->neutral.end());
  }
  const Rerun rerun(feed.graph, changed, wanted, {feed.usage(), !undo.part.empty()});
  const Rerun::Baseline with = rerun.baseline(job.inputs);
  const std::vector<Tensor> values = rerun.run(with, undo);
  std::map<ValueId, Tensor> without;
  for (size_t i = 0; i < wanted.size(); ++i) without[wanted[i]] = values[i];
  return std::pair(with, without);
}

std::vector<Predicted> predict_job(const Job& job, const std::filesystem::path& input,
                                   const ClassNames& names, const PredictOptions& options) {
  const JobState& state = JobState::of(job);
  const Head head(state.feed, names);
  if (head.wanted().empty()) {
    const std::vector<Skipped> skipped = job.skipped();
    fail("{}: no output can be computed{}", state.feed.name(),
         skipped.empty() ? "" : ": " + skipped[0].reason);
  }
  if (options.threshold && !head.detector)
    fail<UsageError>("{}: it finds no boxes. Leave out {}", state.feed.name(), option("threshold"));
  std::map<ValueId, Tensor> known;
  std::map<ValueId, Tensor> unchanged;
  const bool has_changes = state.feed.options.has_changes();
  if (has_changes) std::tie(known, unchanged) = with_and_without_changes(state, head.wanted());
  known = head.complete(state, std::move(known));
  std::vector<Predicted> results;
  for (int64_t item = 0; item < job.batch(); ++item) {
    Predicted& result = results.emplace_back(Predicted{input});
    if (job.batch() > 1) result.item = item;
    result.answer = head.answer(state, item, known, options.threshold);
    result.answer.notes.insert(result.answer.notes.begin(), job.notes().begin(), job.notes().end());
    if (has_changes) result.before = head.answer(state, item, unchanged, options.threshold);
    if (!head.detector) result.skipped = job.skipped();

    Picture& picture = result.answer.backdrop.picture;
    const int64_t side = std::max(picture.height, picture.width);
    if (side > options.kept_side)
      picture = options.kept_side > 0 ? scaled_picture(picture, 1.0 * options.kept_side / side)
                                      : Picture();
    if (result.before) {
      result.before->backdrop.picture = picture;
      result.before->backdrop.masks.clear();
    }
  }
  return results;
}

}  // namespace

void predict(const Model& model, std::span<const Input> inputs, const PredictOptions& options,
             const std::function<void(const Predicted&, int64_t)>& listener) {
  if (options.threshold && !(*options.threshold >= 0 && *options.threshold <= 1))
    fail<UsageError>("{} is a score from 0 to 1", option("threshold"));
  const ThreadScope threads(options.run.threads);
  const ClassNames names(model, options.labels);
  std::optional<InputSeries> series = InputSeries::of(model, inputs, options.run);
  if (!series) {
    const bool named = !inputs.empty() && path_of(inputs[0]);
    const Job job = model.prepare(inputs, options.run);
    const std::vector<Predicted> results =
        predict_job(job, named ? *path_of(inputs[0]) : "", names, options);
    for (const Predicted& result : results) listener(result, std::ssize(results));
    return;
  }

  const auto one = [&](int64_t i) {
    Predicted failed{series->pictures[i].path};
    const std::optional<Job> job = series->prepare(model, series->pictures[i], failed.failure);
    return job ? predict_job(*job, failed.input, names, options) : std::vector{failed};
  };
  const int64_t total = std::ssize(series->pictures);
  // The first, on all threads, leaves the graph and its plan for the others.
  std::vector<Predicted> results = one(0);
  std::vector<Note>& notes = results[0].answer.notes;
  notes.insert(notes.begin(), series->notes.begin(), series->notes.end());
  OrderedWork<std::vector<Predicted>> work(total - 1, [&](int64_t i) {
    const ThreadScope alone(1);
    return one(i + 1);
  });
  for (int64_t done = 1;; results = work.next(), ++done) {
    for (const Predicted& result : results) listener(result, total);
    if (done == total) return;
  }
}

std::string Predicted::json() const {
  JsonRecord record = {{"input", input.string()}};
  if (item) record["item"] = *item;
  record.update(failure.empty() ? answer_record(answer) : JsonRecord{{"error", failure}});
  if (before) record["before"] = answer_record(*before);
  return json_line(record, /*in_ascii=*/true);
}

Tensor mask_of(const Answer& answer) {
  if (!answer.mask) return {};
  const Backdrop& frame = answer.backdrop;
  Shape shape = answer.mask.shape();
  shape.pop_back();
  if (answer.mask_placement.grid.empty()) return answer.mask.reshaped(shape);
  const Tensor one = Tensor::filled({}, 1);
  const Tensor from_one =
      spread(elementwise(BinaryOp::add, answer.mask, one), answer.mask_placement, frame.to_picture,
             frame.size, Blend::nearest);
  return elementwise(BinaryOp::subtract, from_one, one).reshaped(frame.size);
}

}  // namespace cnnscope
