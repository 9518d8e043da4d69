#include "cnnscope/predict.h"

#include <algorithm>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/text.h"
#include "model/backdrop.h"
#include "model/head.h"
#include "model/input_series.h"
#include "model/records.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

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
  const std::map<ValueId, Tensor> known = head.complete(state, {});
  std::vector<Predicted> results;
  for (int64_t item = 0; item < job.batch(); ++item) {
    Predicted& result = results.emplace_back(Predicted{input});
    if (job.batch() > 1) result.item = item;
    result.answer = head.answer(state, item, known, options.threshold);
    result.answer.notes.insert(result.answer.notes.begin(), job.notes().begin(), job.notes().end());
    if (!head.detector) result.skipped = job.skipped();

    Picture& picture = result.answer.backdrop.picture;
    const int64_t side = std::max(picture.height, picture.width);
    if (side > options.kept_side)
      picture = options.kept_side > 0 ? scaled_picture(picture, 1.0 * options.kept_side / side)
                                      : Picture();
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
    const std::vector<Predicted> results = predict_job(
        model.prepare(inputs, options.run), named ? *path_of(inputs[0]) : "", names, options);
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
