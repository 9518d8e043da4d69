#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cnnscope/error.h"
#include "cnnscope/layer.h"
#include "cnnscope/note.h"
#include "cnnscope/picture.h"
#include "cnnscope/preprocessing.h"

namespace cnnscope {

struct LoadOptions {
  /// For a .json architecture whose weights do not lie beside it under a usual name.
  std::filesystem::path weights = {};
  /// By layer name, a layer to stand in for it, written as in Keras.
  std::map<std::string, std::string> replace = {};
  /// Stands for the path in messages and titles, where the file is only a temporary one.
  std::string name = {};
};

struct Input {
  /// A picture or .npy file, a decoded picture, or an array in the model's own axis order.
  std::variant<std::filesystem::path, Picture, Tensor> source;
  /// Which input it is. Those without a name fill the rest in order. Several for one make a batch.
  std::string name = {};
  /// The array's values were uint8, which makes it a picture if it has the shape of one.
  bool was_uint8 = false;
};

/// classes, boxes, mask, picture, embedding and values.
const std::vector<std::string>& task_names();

struct RunOptions {
  PictureOptions picture = {};
  /// 0 means the cores that the process may use.
  int threads = 0;
  /// Says that the model will not run again, so its weights are not kept in packed form.
  bool once = false;
  /// What the outputs mean, where the model does not show it: one of task_names(), or empty.
  std::string task = {};
  /// By a layer's name, glob or module: the channels to hold at zero, or none for all of them.
  std::map<std::string, std::vector<int64_t>> zero = {};
  /// By a layer's name or module: the values that take the place of its own, in its own axis order.
  std::map<std::string, Tensor> values = {};

  /// Whether the model or the picture is changed, by these two or by a mask.
  bool has_changes() const { return !zero.empty() || !values.empty() || !picture.masks.empty(); }
};

struct LayerInfo {
  std::string name;
  std::string type;
  /// In the model's own axis order, with the batch axis.
  Shape shape;
  int channel_axis = -1;
  /// The path of its module, such as "layer4.1.conv2", where the file has one.
  std::string module = {};

  const std::string& readable_name() const { return module.empty() ? name : module; }
};

/// A layer that cannot be computed.
struct Skipped {
  std::string name;
  std::string type;
  std::string reason;
  /// False where it only depends on a layer that is the cause.
  bool is_cause = true;
};

struct JobState;
struct ModelState;

/// A model with its inputs decoded and scaled, ready to run. Copies share everything.
class Job {
 public:
  /// In order. A layer's number is its place here.
  const std::vector<LayerInfo>& layers() const;
  /// The numbers of the model's output layers.
  const std::vector<int>& outputs() const;
  /// The layers that cannot be computed. With patterns, those that match, and their causes.
  std::vector<Skipped> skipped(std::span<const std::string> patterns = {}) const;
  /// What the model is fed, in its own order of inputs and of axes.
  const std::vector<Tensor>& inputs() const;
  /// How many items the model is fed at once.
  int64_t batch() const;
  /// As RunOptions gave it.
  int threads() const;
  /// That of the first input that is a picture.
  const Preprocessing& preprocessing() const;
  /// Lines that a user should see: the preprocessing, and any change of size.
  const std::vector<Note>& notes() const;

  /// The numbers of the layers that match any name or glob; of all, where there are none.
  /// Throws UsageError for a pattern that matches nothing.
  std::vector<int> select(std::span<const std::string> patterns) const;
  /// Computes these layers and keeps them all.
  std::vector<LayerValues> run(std::span<const int> layers) const;
  /// Hands each layer over as soon as it exists, which is not always in their order, and holds on
  /// only to what is still needed. Parallel loops in `sink` use the job's threads.
  void stream(std::span<const int> layers,
              const std::function<void(const LayerValues&)>& sink) const;

 private:
  explicit Job(std::shared_ptr<const JobState> state) : state_(std::move(state)) {}
  friend struct JobState;

  std::shared_ptr<const JobState> state_;
};

// In cnnscope/summary.h.
struct FieldQuery;
struct PixelBox;
struct Summary;
struct SummaryOptions;

/// What it takes to load a model again, in another process.
struct ModelOrigin {
  /// Absolute, as is that of the weights.
  std::filesystem::path path;
  LoadOptions options;
  /// The contents of that file, which last as long as the model.
  std::string_view contents;
};

/// A trained network. It is immutable, and safe to share between threads.
class Model {
 public:
  /// Reads a model's file, telling its format by its contents. The model keeps a copy of
  /// its files, unless there is a FileWatch.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  const std::filesystem::path& path() const;
  /// Every file that it reads: its own, and those of its weights.
  const std::vector<std::filesystem::path>& files() const;
  ModelOrigin origin() const;
  /// Such as "Keras 2.4.0".
  const std::string& format() const;
  const std::map<std::string, std::string>& metadata() const;
  /// As the file declares them, with -1 for an open extent.
  std::vector<LayerInfo> inputs() const;

  Job prepare(std::span<const Input> inputs, const RunOptions& options = {}) const;

  /// Each layer's shape, cost and receptive field. It needs no input, and runs only to profile.
  Summary summary() const;
  Summary summary(const SummaryOptions& options) const;
  /// The input positions that can change one position of a layer.
  PixelBox receptive_field(const FieldQuery& query) const;

 private:
  friend struct ModelState;

  std::shared_ptr<const ModelState> state_;
};

/// The layers or operators of "keras", "onnx", "pt2" or "tflite" files, in titled groups.
std::vector<std::pair<std::string, std::vector<std::string>>> supported_layers(
    std::string_view format);

/// Writes the layers that match `patterns` to a .npz file, under their names.
void dump(const Job& job, std::span<const std::string> patterns, const std::filesystem::path& path);

}  // namespace cnnscope
