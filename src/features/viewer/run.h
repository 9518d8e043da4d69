#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "cnnscope/explain.h"
#include "cnnscope/scan_result.h"
#include "cnnscope/viewer.h"
#include "core/recent.h"
#include "features/viewer/packet.h"
#include "features/viewer/query.h"
#include "model/head.h"
#include "model/job.h"
#include "model/receptive_field.h"
#include "runtime/rerun.h"

namespace cnnscope {

/// How much of a layer is sent. Past `side` maps are shrunk, and past `bytes` weak channels go.
struct Allowance {
  int64_t side;
  int64_t bytes;
};

inline constexpr Allowance kLiveAllowance{.side = 512, .bytes = int64_t{1} << 27};

/// The step by which maps of these spatial extents shrink, and how many channels are kept.
struct Thinning {
  Thinning(const Shape& extents, int64_t all_channels, const Allowance& allowance);

  int64_t step;
  int64_t channels;
  int64_t bytes;
};

inline const std::vector<Detection>& boxes_of(const Answer& answer) {
  return answer.has_undecoded_boxes ? answer.places : answer.boxes;
}

/// One input in the viewer. Each answer is a packet, computed with the caller's ThreadScope. No
/// layer is kept for long: computing one again is quicker than the page can show it, and memory
/// then does not grow with the model's depth.
class ViewerRun {
 public:
  struct Origin {
    int64_t id = 0;
    /// Each has the name of the model's input that it is for.
    std::vector<Input> inputs;
    /// By the name of the model's input, a file that was dropped on the page. It is kept as it
    /// came, since a photograph is ten times as large when decoded.
    std::map<std::string, std::shared_ptr<const std::string>> uploads;
    /// By the model's inputs, the name of the file; empty for a blank one.
    std::vector<std::string> names;
    /// The input that is shown and gone back to; empty for the first picture.
    std::string shown;
    RunOptions options;
  };
  /// A run of a graph with switches, from which other settings of them need only what follows.
  struct SwitchedRun {
    GraphPtr graph;
    Rerun rerun;
    Rerun::Baseline baseline = {};
  };
  /// What all of a viewer's runs use. It outlives them.
  struct Shared {
    ClassNames names;
    std::optional<Scan> scan = {};
    std::atomic<int64_t> serials = 0;
    /// By a run's serial, a job that keeps its last forward trace. Those are large, so few runs do.
    Recent<int64_t, Job> traced{2};
    /// By the serial of the run with nothing switched off, the switches and the wanted nodes.
    Recent<std::tuple<int64_t, std::vector<ValueId>, std::vector<ValueId>>,
           std::shared_ptr<const SwitchedRun>>
        switched{2};
  };

  ViewerRun(const Model& model, const Origin& origin, Shared& shared);
  /// The same input, with these channels switched off too.
  ViewerRun(const ViewerRun& earlier, const decltype(PageChanges::zero)& zero);

  const Origin& origin() const { return origin_; }
  const Job& job() const { return job_; }
  const Feed& feed() const { return feed_of(job_); }
  /// With its positions placed in the input that is shown.
  Layout layout_of(const View& view) const { return feed().layout(view, feed().inputs[input_]); }
  /// Which of the model's inputs is shown.
  int input() const { return input_; }
  /// Throws UsageError where there is none of that number.
  const Layer& layer_at(int64_t layer) const;
  /// Computes the layer, unless it was one of the last few.
  LayerValues values(int64_t layer) const;

  // In overview.cpp.
  /// Every layer's facts and thumbnails, the picture and the model's answer.
  const std::string& overview() const;
  /// The overview, or for the page of `only` one layer, that without any thumbnails. Its one pass
  /// through the network also serves values(only).
  std::string describe(std::optional<int64_t> only = {}) const;
  /// What differs from the run that this is a change of: the answer, the picture, and one layer's
  /// maps or some layers' thumbnails.
  std::string outcome(const ViewerRun& unchanged, const QueryReader& query) const;

  // In maps.cpp.
  /// A slice of a volume.
  std::string picture(int64_t slice) const;
  std::string maps(const LayerValues& layer, std::optional<int64_t> slice,
                   const Allowance& allowance) const;
  bool has_kernels(int64_t layer) const;
  /// Nothing for a layer without any.
  std::optional<std::string> kernels(int64_t layer, int64_t most_bytes) const;

  // In units.cpp.
  /// One exact value, its receptive field and its terms. `position` is row-major.
  std::string probe(int64_t layer, int64_t channel, int64_t position) const;
  /// Does the work that all projections from a layer share.
  void prepare_projections(const std::string& method, int64_t layer) const;
  std::string projection(const std::string& method, int64_t layer, int64_t channel,
                         int64_t position) const;

  // In explanations.cpp.
  std::string explanation(const QueryReader& query, const StepProgress& progress) const;
  /// What the target loses without each channel of a layer.
  std::string contributions(const QueryReader& query, const StepProgress& progress) const;
  /// What the place `at` attends to: the mean of the heads, and then each.
  std::string attention(int64_t layer, const Shape& at) const;

 private:
  using NodeValues = std::map<ValueId, Tensor>;
  /// By layer.
  using ThumbnailChannels = std::map<int, std::vector<int32_t>>;

  ViewerRun(Origin origin, Shared& shared, Job job);

  static std::vector<Tensor> values_of(std::span<const ValueId> nodes, const NodeValues& known);
  /// Boxes, masks and paint lie in the main input.
  bool shows_main_input() const { return input_ == feed().main_input().number; }
  NodeValues compute(std::vector<ValueId> wanted) const;
  LayerValues layer_values(int64_t layer, const NodeValues& known) const;
  /// Both return what the answer is read from. This one keeps the layer for values().
  NodeValues run_for(int64_t layer) const;
  NodeValues stream_thumbnails(Packet& packet, std::span<const int> layers,
                               ThumbnailChannels& channels, nlohmann::json& entries) const;
  Answer read_answer(const NodeValues& known) const;
  Answer answer() const;
  Job traced_job() const;

  nlohmann::json add_answer(Packet& packet, const Answer& answer) const;
  nlohmann::json describe_classes(const NodeValues& known) const;
  nlohmann::json add_maps(Packet& packet, const LayerValues& layer, std::optional<int64_t> slice,
                          const Allowance& allowance) const;
  ExplainOptions explain_options(const QueryReader& query, const std::string& method) const;

  Origin origin_;
  Shared& shared_;
  int64_t serial_;
  /// The serial of the run that differs only in having no channels switched off on the page.
  std::optional<int64_t> switched_from_;
  Job job_;
  int input_;
  Backdrop backdrop_;
  Head head_;
  FieldTracer tracer_;
  mutable Recent<int64_t, LayerValues> recent_layers_{2};
  /// By layer, what its operation reads.
  mutable Recent<int64_t, std::vector<Tensor>> recent_operands_{1};
  mutable Recent<int, Answer> answer_{1};
  mutable std::mutex trace_mutex_;
  mutable std::mutex overview_mutex_;
  mutable std::string overview_;
  /// Those of the overview, once it is made.
  mutable ThumbnailChannels thumbnails_;
};

/// The page that holds its own answers.
Report report_page(const ViewerRun& run, double megabytes);

}  // namespace cnnscope
