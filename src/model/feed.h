#pragma once

#include "model/input_size.h"
#include "model/layout.h"
#include "model/model.h"

namespace cnnscope {

/// One input of a model at one shape, and the conversions between pixels and its values. Pixels are
/// (batch, positions..., channels), from 0 to 255 and with red first.
struct InputFeed {
  int number;
  ValueId node;
  Layout layout;
  bool is_picture = false;
  /// Its values are (pixel - mean) / std. Without a mean, it takes an array as it is.
  Preprocessing preprocessing = {};
  std::shared_ptr<const Positions> positions = {};

  /// As in PictureOptions.
  std::vector<std::array<double, 4>> masks = {};

  /// A picture at this input's size, as (height, width, channels) pixels, with the masks painted.
  Tensor resized(const Picture& picture) const;
  /// The data's mean colour, red first: that of the preprocessing or, where that subtracts none,
  /// that of these pixels.
  std::vector<float> mean_colour(const Tensor& pixels) const;
  /// Paints the masks on (height, width, channels) values. Throws UsageError for one that misses
  /// the picture.
  void paint_masks(Tensor& values, const Shape& picture, std::span<const float> colour) const;
  /// For each spatial axis, from this input's pixels to those of a picture of this size.
  std::vector<Affine> to_picture(const Shape& picture) const;
  /// Those pixels as the input, repeated to fill its batch. It may overwrite them.
  Tensor fed(Tensor pixels) const;

  /// A value in the input's shape, arranged as pixels are.
  Tensor red_first(const Tensor& stored) const;
  Tensor to_pixels(const Tensor& stored) const;
  Tensor from_pixels(const Tensor& pixels) const;
  /// Turns a gradient by the input into one by pixels.
  Tensor by_pixels(const Tensor& gradient) const;

  /// The same way of feeding for a batch of `batch` pictures of another size.
  InputFeed reshaped(int64_t batch, const Shape& size) const;
};

/// A model at one shape, with its preprocessing. It needs no values, and a Job is a Feed with them.
class Feed {
 public:
  /// `pictures` says which of the inputs are given pictures.
  Feed(Model model, RunOptions options, GraphPtr graph, const std::vector<bool>& pictures);
  /// At the model's own size, or a usual one, with a picture for the first input that takes one.
  Feed(const Model& model, const RunOptions& options);

  const Network& network() const { return ModelState::of(model).network; }
  /// The model's name in messages.
  std::string name() const { return model.path().string(); }
  Usage usage() const { return options.once ? Usage::once : Usage::repeated; }
  /// With its positions placed in the main input, or in this one.
  Layout layout(const View& view) const;
  Layout layout(const View& view, const InputFeed& input) const;
  /// Null for a model without inputs.
  std::shared_ptr<const Positions> main_positions() const;
  /// Null unless the model finds boxes.
  std::shared_ptr<const Detector> detector() const;

  /// The first input that is a picture, or else the first of those with most axes.
  const InputFeed& main_input() const { return inputs.at(main_input_); }
  /// That of the main input, if the model has any.
  const Preprocessing& preprocessing() const;
  /// Without a name, the main one. Throws UsageError for an unknown name.
  const InputFeed& input(const std::string& name) const;
  /// For notes: " of 'name'" where there are several inputs, and otherwise nothing.
  std::string of_input(const InputFeed& input) const;

  /// These four are as in Job.
  const std::vector<LayerInfo>& layers() const { return listing_->layers; }
  const std::vector<int>& outputs() const { return listing_->outputs; }
  std::vector<Skipped> skipped(std::span<const std::string> patterns = {}) const;
  std::vector<int> select(std::span<const std::string> patterns) const;
  /// The one layer that a name or a glob matches, or the last of the module with this path. Throws
  /// if it cannot be computed.
  const Layer& layer(const std::string& pattern) const;
  /// By layer: whether it is an operator that only reshapes, transposes or quantises.
  std::vector<bool> minor_layers() const;

  Model model;
  RunOptions options;
  GraphPtr graph;
  std::vector<InputFeed> inputs;
  /// That of the main input.
  int64_t batch = 1;
  /// Each picture's preprocessing, and then what the importer warns of.
  std::vector<Note> notes;
  /// False to read every layer by its axes, as a scan from before positions were followed did.
  bool follows_positions = true;
  /// Null unless the options change a layer, and `graph` is then its graph.
  std::shared_ptr<const ChangedGraph> changes;

 private:
  void follow_inputs();

  std::shared_ptr<const ModelState::Listing> listing_;
  int main_input_ = 0;
};

/// The size for a picture of size `own` at an input that leaves it open: the stated one, or a
/// classifier's usual one, or else `own`.
Shape open_size(const Model& model, const InputSpec& input, const Shape& own);

/// `whose` follows the word "preprocessing".
Note preprocessing_note(std::string_view whose, const Preprocessing& preprocessing);

}  // namespace cnnscope
