// Whether two models give the same answers, each read by its own Head.
#include "features/diff/answers.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/shape.h"
#include "features/diff/values.h"
#include "model/detections.h"
#include "model/head.h"

namespace cnnscope::diffing {
namespace {

/// Calls `hear` for each of A's boxes, best first, with the free one of B's of its class that it
/// overlaps most, if by at least `least`.
void match_boxes(const std::vector<Detection>& a, std::vector<Detection> b, double least,
                 const std::function<void(const Detection&, const Detection&, double)>& hear) {
  for (const Detection& ours : a) {
    const auto overlap = [&](const Detection& theirs) {
      const double share = ours.box == theirs.box ? 1 : overlap_of(ours.box, theirs.box);
      return theirs.index == ours.index && share > 0 ? share : 0;
    };
    const auto best = std::ranges::max_element(b, {}, overlap);
    if (best == b.end() || overlap(*best) < least) continue;
    hear(ours, *best, overlap(*best));
    b.erase(best);
  }
}

/// What one run of both models showed.
struct AnswerMatch {
  /// Empty where either has no output.
  std::string task = {};
  double same = 0;
  double total = 0;
  int64_t items = 0;
  double error = 0;
  std::exception_ptr failure = nullptr;

  void add(const Answer& a, const Answer& b) {
    constexpr double kSameBox = 0.5;
    task = a.task == b.task ? a.task : "values";
    const auto best = [](const Predictions& head) { return head.top.at(0).index; };
    ++items;
    if (task == "boxes" && !a.has_undecoded_boxes && !b.has_undecoded_boxes) {
      match_boxes(a.boxes, b.boxes, kSameBox, [&](auto&&...) { same += 2; });
      total += static_cast<double>(a.boxes.size() + b.boxes.size());
      return;
    }
    ++total;
    if (task == "classes") {
      same += std::ranges::is_permutation(a.classes, b.classes, {}, best, best) ? 1 : 0;
    } else if (task == "mask" && a.mask && a.mask.size() == b.mask.size()) {
      same += std::transform_reduce(a.mask.data(), a.mask.data() + a.mask.size(), b.mask.data(),
                                    0.0, std::plus(), std::equal_to()) /
              static_cast<double>(a.mask.size());
    } else {
      task = "values";
      same += std::max(1 - error, 0.0);
    }
  }
};

/// A model that is fed the other's arrays gives its boxes in the pixels of the other's picture too.
JobState with_picture_of(JobState job, const JobState& other) {
  if (job.feed.inputs.empty() || !other.feed.main_input().is_picture) return job;
  const InputFeed& shown = other.feed.main_input();
  InputFeed& input = job.feed.inputs[job.feed.main_input().number];
  if (input.is_picture || input.layout.extents != shown.layout.extents) return job;
  input.is_picture = true;
  input.preprocessing = shown.preprocessing;
  job.pictures[input.number] = other.pictures.at(shown.number);
  job.picture_sizes[input.number] = other.picture_sizes.at(shown.number);
  return job;
}

/// For each of A's outputs, the one of B's that is most like it.
struct ClosestOutputs {
  ClosestOutputs(const std::map<ValueId, Tensor>& a, const std::map<ValueId, Tensor>& b) {
    const auto read = [](const Tensor& stored) {
      const int rank = stored.rank();
      return Values({.stored = stored, .order = identity_order(rank), .channel_axis = rank - 1},
                    false);
    };
    for (const auto& [id, stored] : a) {
      const Values ours = read(stored);
      double least = kIncomparable;
      for (const auto& other : b) {
        const Values theirs = read(other.second);
        const Discrepancy found = measure(ours, theirs);
        if (!found.comparable || found.error > least) continue;
        least = found.error;
        values[id] = stored_like(ours, theirs);
      }
      error = std::max(error, std::min(least, kLargestError));
    }
  }

  /// By A's node, and stored as that is.
  std::map<ValueId, Tensor> values;
  double error = 0;
};

AnswerMatch match_answers(const JobPair& jobs) {
  const JobState a = with_picture_of(JobState::of(jobs.a), JobState::of(jobs.b));
  const JobState b = with_picture_of(JobState::of(jobs.b), JobState::of(jobs.a));
  const Head head_a(a.feed, {});
  const Head head_b(b.feed, {});
  if (head_a.wanted().empty() || head_b.wanted().empty()) return {};
  const std::map<ValueId, Tensor> of_a = head_a.complete(a, {});
  const std::map<ValueId, Tensor> of_b = head_b.complete(b, {});
  const ClosestOutputs closest(of_a, of_b);
  const auto family = [](const Head& head) {
    return head.detector ? head.detector->family : nullptr;
  };
  AnswerMatch match{.error = closest.error};
  for (int64_t item = 0; item < std::min(a.feed.batch, b.feed.batch); ++item) {
    const Answer ours = head_a.answer(a, item, of_a);
    Answer theirs = head_b.answer(b, item, of_b);
    // Coarse steps can hide from B's graph what its outputs mean.
    const bool reads_otherwise = theirs.task != ours.task || family(head_a) != family(head_b);
    if (reads_otherwise && closest.values.size() == of_a.size())
      theirs = head_a.answer(a, item, closest.values);
    match.add(ours, theirs);
  }
  return match;
}

std::vector<AnswerMatch> match_series(DiffInputs& inputs, Diff& diff) {
  const auto one = [&](int64_t number) {
    std::optional<JobPair> jobs;
    try {
      jobs = inputs.prepare(number);
    } catch (const UsageError&) {
      throw;
    } catch (const Error&) {
      return AnswerMatch{.failure = std::current_exception()};
    }
    return match_answers(*jobs);
  };
  const int64_t total = inputs.size();
  // The first, on all threads, leaves the graphs and their plans for the others.
  std::vector<AnswerMatch> matches = {one(0)};
  OrderedWork<AnswerMatch> work(total - 1, [&](int64_t i) {
    const ThreadScope alone(1);
    return one(i + 1);
  });
  for (inputs.tell("pictures", 1, total); std::ssize(matches) < total;) {
    matches.push_back(work.next());
    inputs.tell("pictures", std::ssize(matches), total);
  }
  const auto failed = [](const AnswerMatch& match) { return match.failure != nullptr; };
  if (std::ranges::all_of(matches, failed)) std::rethrow_exception(matches[0].failure);
  std::vector<FoundPicture> usable;
  for (int64_t i = 0; i < total; ++i) {
    const FoundPicture& picture = inputs.series->pictures[i];
    try {
      if (matches[i].failure) std::rethrow_exception(matches[i].failure);
      usable.push_back(picture);
    } catch (const Error& error) {
      diff.failures.push_back(picture.failure(error));
    }
  }
  inputs.series->pictures = usable;
  std::erase_if(matches, failed);
  return matches;
}

std::optional<Agreement> agreement_of(const std::vector<AnswerMatch>& matches) {
  // An output that is not finite reads as values, and then agrees with nothing.
  const auto read =
      std::ranges::find_if(matches, [](const AnswerMatch& x) { return x.task != "values"; });
  Agreement agreement{read == matches.end() ? "values" : read->task};
  if (agreement.task.empty()) return {};
  double same = 0;
  double total = 0;
  for (const AnswerMatch& match : matches) {
    same += match.same;
    total += match.total;
    agreement.inputs += match.items;
  }
  if (total > 0) agreement.share = same / total;
  if (agreement.task == "boxes") agreement.boxes = static_cast<int64_t>(total);
  return agreement;
}

}  // namespace

double boxes_apart(const std::vector<Detection>& a, const std::vector<Detection>& b, double floor) {
  constexpr double kLeastOverlap = 0.1;
  double shared = 0;
  double all = 0;
  for (const auto* list : {&a, &b}) {
    for (const Detection& box : *list) all += box.score - floor;
  }
  match_boxes(a, b, kLeastOverlap, [&](const Detection& x, const Detection& y, double overlap) {
    shared += 2 * (std::min(x.score, y.score) - floor) * overlap;
  });
  return all > 0 ? std::max(1 - shared / all, 0.0) : 0;
}

void compare_answers(DiffInputs& inputs, Diff& diff) {
  if (!inputs.series) {
    inputs.show(0);
    diff.agreement = agreement_of({match_answers(inputs.shown())});
    return;
  }
  diff.notes = inputs.series->notes;
  for (const FoundPicture& picture : inputs.series->pictures) diff.files.push_back(picture.path);
  const std::vector<AnswerMatch> matches = match_series(inputs, diff);
  diff.agreement = agreement_of(matches);
  std::vector<FoundPicture>& pictures = inputs.series->pictures;
  std::multimap<std::pair<double, double>, std::string> differing;
  for (size_t i = 0; i < matches.size(); ++i) {
    const AnswerMatch& match = matches[i];
    const bool is_rounding = match.task == "values" && match.error <= diff.tolerance;
    if (match.same < match.total && !is_rounding)
      differing.emplace(std::pair(match.same / match.total, -match.error),
                        pictures[i].path.string());
  }
  for (const auto& entry : differing) diff.agreement.value().differing.push_back(entry.second);
  const auto worst = std::ranges::max_element(matches, {}, &AnswerMatch::error) - matches.begin();
  std::swap(pictures[0], pictures[worst]);
  if (pictures.size() > 1) diff.picture = pictures[0].path.string();
  inputs.show(0);
}

}  // namespace cnnscope::diffing
