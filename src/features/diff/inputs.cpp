// One model reads the user's inputs, and the other is fed the arrays that come of them.
#include "features/diff/inputs.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "model/input_evidence.h"
#include "model/job.h"
#include "model/preprocess.h"

namespace cnnscope {
namespace {

bool leaves_size_open(const Model& model) {
  return std::ranges::any_of(input_specs(model),
                             [](const InputSpec& input) { return leaves_size_open(input); });
}

/// Values for one input in the layout of another, or nothing if they cannot fit it.
Tensor laid_out_for(const InputSpec& to, const InputSpec& from, const Tensor& values) {
  const auto fits = [&](const Shape& shape) {
    return shape.size() == to.shape.size() &&
           std::equal(shape.begin() + (shape.empty() ? 0 : 1), shape.end(),
                      to.shape.begin() + (shape.empty() ? 0 : 1),
                      [](int64_t given, int64_t fixed) { return fixed < 0 || given == fixed; });
  };
  const int rank = values.rank();
  const int last = rank_of(to.shape) - 1;
  if (from.channel_axis >= 0 && to.channel_axis >= 0) {
    const int place = to.channel_axis == last ? rank - 1 : to.channel_axis - (last + 1 - rank);
    const Tensor moved =
        transposed(values, move_axis_order(rank, from.channel_axis, std::max(place, 0)));
    if (fits(moved.shape())) return moved;
    // One of the two has no batch axis, or no axis for its single channel, or takes a flat vector.
    Shape shape = to.shape;
    if (!shape.empty() && shape[0] < 0) shape[0] = rank > last ? values.shape()[0] : 1;
    const bool is_fixed = std::ranges::count(shape, -1) == 0;
    if (is_fixed && rank != last + 1 && element_count(shape) == values.size()) {
      return (std::ranges::count(values.shape(), 1) > 1 ? values : moved).reshaped(shape);
    }
  }
  return fits(values.shape()) ? values : Tensor();
}

/// A job for `model` on what `lead` is fed. Inputs go by name, or else by order and shape.
/// `origins` gets, for each of the model's inputs, the lead's that it takes.
Job following(const Job& lead, const Model& model, const RunOptions& options,
              std::vector<int>& origins) {
  const std::vector<InputSpec>& ours = input_specs(feed_of(lead).model);
  const std::vector<InputSpec>& theirs = input_specs(model);
  const std::string lead_name = feed_of(lead).model.path().string();
  if (ours.size() != theirs.size()) {
    fail("{} takes {} inputs and {} takes {}, so they cannot be fed the same", lead_name,
         ours.size(), model.path().string(), theirs.size());
  }
  std::vector<Input> inputs(theirs.size());
  origins.assign(theirs.size(), -1);
  for (const bool by_name : {true, false}) {
    for (size_t to = 0; to < theirs.size(); ++to) {
      for (int from = 0; origins[to] < 0 && from < std::ssize(ours); ++from) {
        const bool named = theirs[to].name == ours[from].name ||
                           theirs[to].name == ours[from].name + ":0" ||
                           theirs[to].name + ":0" == ours[from].name;
        if (std::ranges::count(origins, from) > 0 || (by_name && !named)) continue;
        const Tensor values = laid_out_for(theirs[to], ours[from], lead.inputs()[from]);
        if (!values) continue;
        origins[to] = from;
        inputs[to] = {values, theirs[to].name};
      }
      if (by_name || origins[to] >= 0) continue;
      fail(
          "{}: input '{}' has shape {}, and {} is fed {}, so the two cannot get the same pixels. "
          "Export both for one input shape",
          model.path().string(), theirs[to].name, to_string(theirs[to].shape), lead_name,
          to_string(lead.inputs()[to].shape()));
    }
  }
  return model.prepare(inputs, {.threads = options.threads,
                                .once = options.once,
                                .task = options.task,
                                .zero = options.zero,
                                .values = options.values});
}

/// The options that ask for exactly this preprocessing.
RunOptions asking_for(const Preprocessing& preprocessing, RunOptions options) {
  options.picture.exactly = preprocessing;
  return options;
}

/// The layers that the options change are A's.
RunOptions options_of(char letter, RunOptions options) {
  if (letter == 'A') return options;
  options.zero.clear();
  options.values.clear();
  return options;
}

bool rescales_input(const Job& job, int input) {
  const std::optional<OwnScaling> own = examine_input(*feed_of(job).graph, input).scaling;
  return own && (own->scale != 1 || own->shift != 0);
}

/// `jobs.a` leads, whichever model it is: `letters` has its name and then the other's.
JobPair led_by(const Job& lead, const Model& other, std::span<const Input> inputs,
               const RunOptions& options, std::string_view letters) {
  const RunOptions for_other = options_of(letters[1], options);
  std::vector<int> origins;
  JobPair jobs{lead, following(lead, other, for_other, origins), lead.preprocessing(),
               lead.notes()};
  for (const Note& note : jobs.b.notes()) jobs.notes.push_back(note);
  if (!feed_of(lead).main_input().is_picture) return jobs;
  const int input = feed_of(lead).main_input().number;
  const auto place = static_cast<int>(std::ranges::find(origins, input) - origins.begin());
  if (!picture_axes(input_specs(other)[place])) return jobs;
  const Preprocessing& ours = lead.preprocessing();
  Preprocessing theirs = within(other.path().string(), [&] {
    return choose_preprocessing(feed_of(jobs.b), place, options.picture);
  });
  theirs.fit = ours.fit;
  if (ours.mean == theirs.mean && ours.std == theirs.std && ours.bgr == theirs.bgr) {
    if (ours.guessed) jobs.preprocessing = theirs;
    jobs.notes[0] = preprocessing_note(" of both", jobs.preprocessing);
    return jobs;
  }
  const bool yields = ours.guessed == theirs.guessed ? letters[0] == 'B' : ours.guessed;
  if (yields) {
    jobs.a =
        feed_of(lead).model.prepare(inputs, asking_for(theirs, options_of(letters[0], options)));
    jobs.b = following(jobs.a, other, for_other, origins);
    jobs.preprocessing = theirs;
  }
  jobs.notes[0] = preprocessing_note(fmt::format(" of both, from {}", letters[yields ? 1 : 0]),
                                     jobs.preprocessing);
  const Preprocessing& overruled = yields ? ours : theirs;
  const bool lead_rescales = rescales_input(jobs.a, input);
  const std::string remedy = "If they are meant to get other values, set " + option("preprocess_b");
  if (lead_rescales != rescales_input(jobs.b, place)) {
    jobs.notes.push_back({fmt::format("only {} has layers that rescale its input. {}",
                                      letters[lead_rescales ? 0 : 1], remedy)});
  } else if (!overruled.guessed) {
    jobs.notes.push_back({fmt::format("{} alone would get {}: {}. {}", letters[yields ? 0 : 1],
                                      overruled.name, overruled.reason, remedy)});
  }
  return jobs;
}

/// Both read the pictures, at one size.
JobPair each_in_its_range(const Model& a, const Model& b, std::span<const Input> inputs,
                          const DiffOptions& options) {
  const bool b_leads = leaves_size_open(a) && !leaves_size_open(b);
  RunOptions for_a = options.run;
  RunOptions for_b = options_of('B', options.run);
  for_b.picture = {.preprocess = options.preprocess_b,
                   .size = for_a.picture.size,
                   .resize = for_a.picture.resize,
                   .fit = for_a.picture.fit,
                   .crop_fraction = for_a.picture.crop_fraction,
                   .pixels = for_a.picture.pixels};
  for_b.picture.masks = for_a.picture.masks;
  const Job lead = b_leads ? b.prepare(inputs, for_b) : a.prepare(inputs, for_a);
  if (!feed_of(lead).main_input().is_picture) {
    fail<UsageError>("an array is fed to both as it is. Leave out {}, or give a picture",
                     option("preprocess_b"));
  }
  for_a.picture.size = for_b.picture.size = feed_of(lead).main_input().layout.extents;
  JobPair jobs{b_leads ? a.prepare(inputs, for_a) : lead,
               b_leads ? lead : b.prepare(inputs, for_b)};
  Job& follower = b_leads ? jobs.a : jobs.b;
  if (Preprocessing same_pixels = follower.preprocessing();
      same_pixels.fit != lead.preprocessing().fit) {
    same_pixels.fit = lead.preprocessing().fit;
    follower = (b_leads ? a : b).prepare(inputs, asking_for(same_pixels, b_leads ? for_a : for_b));
  }
  jobs.preprocessing = jobs.a.preprocessing();
  jobs.notes = {preprocessing_note(" of A", jobs.a.preprocessing()),
                preprocessing_note(" of B", jobs.b.preprocessing())};
  return jobs;
}

JobPair prepare_both(const Model& a, const Model& b, std::span<const Input> inputs,
                     const DiffOptions& options) {
  if (!options.preprocess_b.empty()) return each_in_its_range(a, b, inputs, options);
  bool b_leads = leaves_size_open(a) && !leaves_size_open(b);
  std::optional<Job> lead;
  try {
    lead = (b_leads ? b : a).prepare(inputs, options_of(b_leads ? 'B' : 'A', options.run));
  } catch (const Error&) {
    // An array may be in the other model's layout, and an input may go by that one's name for it.
    const std::exception_ptr refusal = std::current_exception();
    b_leads = !b_leads;
    try {
      lead = (b_leads ? b : a).prepare(inputs, options_of(b_leads ? 'B' : 'A', options.run));
    } catch (const Error&) {
      std::rethrow_exception(refusal);
    }
  }
  JobPair jobs = led_by(*lead, b_leads ? a : b, inputs, options.run, b_leads ? "BA" : "AB");
  if (b_leads) std::swap(jobs.a, jobs.b);
  return jobs;
}

}  // namespace

namespace diffing {

DiffInputs::DiffInputs(const Model& a, const Model& b, std::span<const Input> inputs,
                       const DiffOptions& options)
    : series(InputSeries::of(a, inputs, options.run)),
      a_(a),
      b_(b),
      inputs_(inputs),
      options_(options) {
  if (series) options_.run = series->options;
}

JobPair DiffInputs::prepare(int64_t number) const {
  if (!series) return shown_ ? *shown_ : prepare_both(a_, b_, inputs_, options_);
  return prepare_both(a_, b_, series->inputs_with(series->pictures[number]), options_);
}

void DiffInputs::show(int64_t number) {
  shown_ = prepare(number);
  const Feed& feed = feed_of(shown_->a);
  if (leaves_size_open(a_) && leaves_size_open(b_) && feed.main_input().is_picture)
    options_.run.picture.size = feed.main_input().layout.extents;
}

void DiffInputs::tell(std::string_view things, int64_t done, int64_t total) const {
  if (options_.progress) options_.progress(things, done, total);
}

}  // namespace diffing
}  // namespace cnnscope
