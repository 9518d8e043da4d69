// A layer's effect is how far A's output moves when that layer alone is B's. Only what depends on
// the layer is run again.
#include "features/diff/culprits.h"

#include <algorithm>
#include <cmath>

#include "features/diff/answers.h"
#include "features/diff/causes.h"
#include "features/diff/report.h"

#include "model/head.h"
#include "runtime/rerun.h"

namespace cnnscope::diffing {
namespace {

/// Each input costs a run for every layer, and the ranking has settled by then.
constexpr int64_t kMostTrialInputs = 32;

/// Measures how far outputs lie from those that A gives for one input.
class OutputDistance {
 public:
  OutputDistance(const Head& head, const JobState& job, const NodeValues& own)
      : head_(head), job_(job), own_(own) {
    if (!head.detector) return;
    // Faint boxes count too, so that a picture with nothing in it still tells something.
    constexpr double kFloors[] = {0.05, 5e-3, 5e-4};
    for (const double floor : kFloors) {
      floor_ = floor;
      boxes_ = boxes_in(own);
      const auto has_some = [](const std::vector<Detection>& list) { return !list.empty(); };
      if (std::ranges::any_of(boxes_, has_some)) return;
    }
    boxes_.clear();
  }

  double distance(const NodeValues& changed) const {
    double largest = 0;
    // Most of a detector's numbers describe boxes that nobody will see.
    if (!boxes_.empty()) {
      const auto others = boxes_in(changed);
      for (size_t item = 0; item < boxes_.size(); ++item)
        largest = std::max(largest, boxes_apart(boxes_[item], others[item], floor_));
      return largest;
    }
    const auto error_at = [&](ValueId id) { return measure(own_.at(id), changed.at(id)).error; };
    for (const ValueId id : head_.wanted()) {
      // A confident softmax hides what happens to its logits.
      largest = std::max({largest, error_at(id), error_at(logits_of(head_, id))});
    }
    return std::min(largest, kLargestError);
  }

  static std::vector<ValueId> wanted(const Head& head) {
    std::set<ValueId> nodes;
    for (const ValueId id : head.wanted()) nodes.insert({id, logits_of(head, id)});
    return {nodes.begin(), nodes.end()};
  }

 private:
  static ValueId logits_of(const Head& head, ValueId id) {
    for (const Output& output : head.outputs) {
      if (output.layer->view.value == id && output.task == Task::classes)
        return output.activation.logits;
    }
    return id;
  }

  std::vector<std::vector<Detection>> boxes_in(const NodeValues& values) const {
    std::vector<std::vector<Detection>> lists(job_.feed.batch);
    for (int64_t item = 0; item < job_.feed.batch; ++item)
      lists[item] = head_.answer(job_, item, values, floor_).boxes;
    return lists;
  }

  const Head& head_;
  const JobState& job_;
  const NodeValues& own_;
  double floor_ = 0;
  std::vector<std::vector<Detection>> boxes_;
};

/// A piece, and the sums of the squares of its errors so far.
struct Suspect {
  const Piece& piece;
  Symptoms symptoms;
  /// Made when it is first needed, and dropped after the last input, as it is large.
  std::optional<Rerun> rest = {};
  double effect = 0;
  double error = 0;

  void add(double its_effect, double its_error) {
    effect += its_effect * its_effect;
    error += its_error * its_error;
  }
};

/// One baseline serves all the layers. The little that it lacks is computed from what it has.
void complete_baseline(const GraphPtr& graph, const Rerun& rerun, NodeValues& baseline) {
  std::vector<ValueId> missing = rerun.kept();
  std::erase_if(missing, [&](ValueId id) { return baseline.contains(id); });
  if (missing.empty()) return;
  std::vector<ValueId> nodes;
  std::vector<Tensor> values;
  for (const auto& [id, value] : baseline) {
    nodes.push_back(id);
    values.push_back(value);
  }
  baseline.merge(by_node(missing, Plan(graph, nodes, missing).run(values)));
}

/// A's layers since the joints before this piece's own.
std::set<int> layers_of(const Trace& trace, const Piece& piece, const std::set<ValueId>& joints) {
  const auto node = [&](int layer) { return trace.graph->layers[layer].view.value; };
  std::set<int> layers = ancestors_of(trace, piece.joint.layer, [&](int layer) {
    const bool is_own = node(layer) == node(piece.joint.layer) || node(layer) == piece.joint.a.node;
    return !is_own && joints.contains(node(layer));
  });
  layers.insert(piece.joint.layer);
  return layers;
}

/// The last with a kernel, or else the last that does more than apply a function to each value.
int main_layer(const Trace& trace, const std::set<int>& layers) {
  return *std::ranges::max_element(layers, {}, [&](int i) {
    const bool has_kernel = kernel_user(*trace.graph, trace.graph->layers[i]).has_value();
    const Role& role = trace[i].role;
    return std::tuple(has_kernel, !role.is_pointwise && !is_input(*role.origin), !role.is_alias, i);
  });
}

}  // namespace

void find_culprits(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions,
                   DiffInputs& inputs, Diff& diff) {
  const double rounding = std::min(diff.tolerance, kDiffTolerance);
  const auto differs = [&](const LayerPair& pair) { return pair.discrepancy.error > rounding; };
  const JobPair& shown = inputs.shown();
  const Feed& feed = feed_of(shown.a);
  const Head head(feed, {});
  if (head.wanted().empty() || std::ranges::none_of(diff.pairs, differs)) return;

  const std::vector<Piece> pieces =
      cut_into_pieces(pairing, diff.pairs[0].rescaled_error.has_value(), shown.a, shown.b);
  const bool in_float16 =
      has_float16_kernels(*pairing.b.graph) && !has_float16_kernels(*pairing.a.graph);
  const std::vector<ValueId> outputs = OutputDistance::wanted(head);
  std::set<ValueId> joints;
  std::vector<Suspect> suspects;
  for (const Piece& piece : pieces) {
    const Layer& layer = feed.graph->layers[piece.joint.layer];
    joints.insert({piece.joint.a.node, layer.view.value});
    const bool near_boxes = head.detector || pairing.a[piece.joint.layer].is_output;
    suspects.push_back({piece, {piece, in_float16, near_boxes}});
  }
  std::vector<ValueId> kept = outputs;
  kept.insert(kept.end(), joints.begin(), joints.end());
  const Plan whole(feed.graph, input_values(*feed.graph), kept);

  const int64_t count = std::min(inputs.size(), kMostTrialInputs);
  int64_t runs = 0;
  for (int64_t i = 0, done = 0; i < count; ++i) {
    const JobPair jobs = i == 0 ? shown : inputs.prepare(i * inputs.size() / count);
    // Only arrays can have other shapes than the one that was paired.
    const bool fits = input_shapes_of(*feed_of(jobs.a).graph) == input_shapes_of(*feed.graph);
    if (!fits) {
      inputs.tell("trials", done += std::ssize(suspects), count * std::ssize(suspects));
      continue;
    }
    NodeValues own = by_node(kept, whole.run(jobs.a.inputs()));
    own.merge(by_node(input_values(*feed.graph), jobs.a.inputs()));
    const OutputDistance from_own(head, JobState::of(jobs.a), own);
    for (Suspect& suspect : suspects) {
      const Piece::Result result = suspect.piece.run(own, jobs.b.inputs());
      suspect.symptoms.add(result);
      if (suspect.symptoms.overflows() || !std::isfinite(result.error)) {
        suspect.add(kLargestError, kLargestError);
      } else if (result.error > rounding) {
        const CutPoint& cut = suspect.piece.joint.a;
        if (!suspect.rest) suspect.rest.emplace(feed.graph, std::vector{cut.node}, outputs);
        complete_baseline(feed.graph, *suspect.rest, own);
        const auto changed = suspect.rest->run(own, std::vector{cut.encoded(result.theirs)});
        suspect.add(from_own.distance(by_node(outputs, changed)), result.error);
        if (i + 1 == count) suspect.rest.reset();
      }
      inputs.tell("trials", ++done, count * std::ssize(suspects));
    }
    ++runs;
    diff.trial_inputs += jobs.a.batch();
  }

  const std::vector<int> paired = paired_layers(pairing);
  for (const Suspect& suspect : suspects) {
    if (suspect.effect == 0) continue;
    const std::set<int> layers = layers_of(pairing.a, suspect.piece, joints);
    const auto pair = std::ranges::lower_bound(paired, suspect.piece.joint.layer);
    Culprit culprit{.layer = pairing.a[main_layer(pairing.a, layers)].info,
                    .layers = {},
                    .kernels = {},
                    .pair = static_cast<size_t>(pair - paired.begin()),
                    .effect = std::sqrt(suspect.effect / runs),
                    .error = std::sqrt(suspect.error / runs)};
    for (const int number : layers) {
      const Layer& layer = feed.graph->layers[number];
      culprit.layers.push_back(layer.name);
      if (kernel_user(*feed.graph, layer)) culprit.kernels.push_back(layer.name);
    }
    suspect.symptoms.diagnose(pairing, convolutions, layers, culprit);
    diff.culprits.push_back(std::move(culprit));
  }
  std::ranges::stable_sort(diff.culprits, std::greater(), &Culprit::effect);
}

}  // namespace cnnscope::diffing
