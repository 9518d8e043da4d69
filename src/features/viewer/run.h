#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cnnscope/explain.h"
#include "cnnscope/viewer.h"
#include "core/recent.h"
#include "model/head.h"
#include "model/job.h"
#include "model/receptive_field.h"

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

/// One input in the viewer. Each answer is a packet. No layer is kept for long: computing one again
/// is quicker than the page can show it, and memory then does not grow with the model's depth.
class ViewerRun {
 public:
  struct Origin {
    int64_t id = 0;
    /// Each has the name of the model's input that it is for.
    std::vector<Input> inputs;
    /// By the name of the model's input, a file that was dropped on the page. It is kept as it
    /// came,
    /// since a photograph is ten times as large when decoded.
    std::map<std::string, std::shared_ptr<const std::string>> uploads;
    /// By the model's inputs, the name of the file; empty for a blank one.
    std::vector<std::string> names;
    /// The input that is shown and gone back to; empty for the first picture.
    std::string shown;
    RunOptions options;
  };
  /// What all of a viewer's runs use. It outlives them.
  struct Shared {
    ClassNames names;
    /// By run, a job that keeps its last forward trace. Those are large, so only two runs do.
    Recent<int64_t, Job> traced{2};
  };

  ViewerRun(const Model& model, Origin origin, Shared& shared);

  const Origin& origin() const { return origin_; }
  const Job& job() const { return job_; }
  const Feed& feed() const { return feed_of(job_); }
  /// With its positions placed in the input that is shown.
  Layout layout_of(const View& view) const { return feed().layout(view, feed().inputs[input_]); }
  /// Which of the model's inputs is shown.
  int input() const { return input_; }

  /// Every layer's facts and thumbnails, the picture and the predictions.
  const std::string& overview() const;
  /// The overview, or for the page of `only` one layer, that without any thumbnails. Its one pass
  /// through the network also serves values(only).
  std::string describe(std::optional<int64_t> only = {}) const;
  /// A slice of a volume.
  std::string picture(int64_t slice) const;
  /// Computes the layer, unless it was one of the last few.
  LayerValues values(int64_t layer) const;
  std::string maps(const LayerValues& layer, std::optional<int64_t> slice,
                   const Allowance& allowance) const;
  bool has_kernels(int64_t layer) const;
  /// Nothing for a layer without any.
  std::optional<std::string> kernels(int64_t layer, int64_t most_bytes) const;
  /// One exact value and its receptive field. `position` is row-major.
  std::string probe(int64_t layer, int64_t channel, int64_t position) const;
  /// Does the work that all projections from a layer share.
  void prepare_projections(const std::string& method, int64_t layer) const;
  std::string projection(const std::string& method, int64_t layer, int64_t channel,
                         int64_t position) const;
  /// With -1 for `scores`, `index` is a box or a class of the model's own answer.
  std::string class_map(int64_t scores, int64_t index) const;

 private:
  const Layer& layer_at(int64_t layer) const;
  Job traced_job() const;

  Origin origin_;
  Recent<int64_t, Job>& traced_;
  Job job_;
  int input_;
  Backdrop backdrop_;
  Head head_;
  FieldTracer tracer_;
  mutable Recent<int64_t, LayerValues> recent_layers_{2};
  mutable std::mutex trace_mutex_;
  mutable std::mutex overview_mutex_;
  mutable std::string overview_;
};

/// The page that holds its own answers.
Report report_page(const ViewerRun& run, double megabytes);

}  // namespace cnnscope
