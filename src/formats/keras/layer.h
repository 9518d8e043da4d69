#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/keras/config.h"
#include "formats/keras/expressions.h"

// What the functions in the tables of layers and operations are written with.
namespace cnnscope::keras {

/// What differs between the programs that have been called Keras.
struct Dialect {
  int major = 3;
  /// Absent where the file does not say.
  std::optional<int> minor = {};
  /// Kernels are flipped, and `same` padding starts with half a window.
  bool theano = false;
  /// Kernels are laid out as Keras 1 had them.
  bool keras1_kernels = false;
  /// Bilinear up-sampling lines up the corners of the first pixels, not their centres.
  bool corner_bilinear = false;
  /// The user wrote the layer as a SPEC, and may mean one that Keras does not have.
  bool typed = false;
};

/// A weight that a layer expects.
struct Slot {
  std::string name;
  WeightRole role = WeightRole::other;
  bool trainable = true;
  /// Where a .keras file keeps it below the layer: empty, or such as "query_dense/".
  std::string folder;
  /// There, second copies of this many other weights come just before it.
  int copies_before = 0;
};

/// The shapes that a file records around one call of a layer. Either may be empty.
struct RecordedShapes {
  Shape input;
  Shape output;
};

/// One use of a layer or operation. Its settings are the call's arguments, of which "x" is the
/// first.
class Call : public Config {
 public:
  using Fetch = std::function<ConstantPtr(int slot, const Shape& shape)>;
  Call(Graph& graph, const Dialect& dialect, const Json& arguments, std::span<const Expr> tensors)
      : Config(arguments), graph(graph), dialect(dialect), tensors_(tensors) {}

  /// The tensors in an argument that may be a list.
  std::vector<Expr> inputs(std::string_view key = "x");
  /// An argument that is a tensor, a number, or a list of those.
  Expr tensor(std::string_view key);
  /// Like integers(), for an argument that may have been computed from shapes. Lists are flattened.
  Shape computed(std::string_view key, std::optional<Shape> fallback = {});
  Shape computed(const Json& value, std::string_view key);
  /// The same, for an argument that is one number.
  int64_t one_computed(std::string_view key, std::optional<int64_t> fallback = {});
  int64_t one_computed(const Json& value, std::string_view key);
  Expr scalar(float value) { return build::scalar(graph, value); }

  /// Throws unless the weight has this shape.
  Expr weight(int slot, const Shape& shape);
  /// A weight with one value for each position of `axes`, shaped to broadcast against x.
  Expr weight_along(int slot, const Expr& x, const Axes& axes);

  /// Whether Keras 3 wrote the file, before 3.`minor`. Warns where the file does not say.
  bool is_before_keras3(int minor);

  /// Runs a layer on its first argument, and checks that every other was understood.
  Expr run(const std::function<Expr(const Expr&, Call&)>& forward);

  Graph& graph;
  const Dialect& dialect;
  Fetch fetch;
  /// The model asks for the behaviour of training even at inference.
  bool training = false;
  RecordedShapes recorded;
  /// Results after the first.
  std::vector<Expr> more_outputs;
  /// What the file has lost that may change the result, to follow "layer 'x' ".
  std::string warning;

 private:
  Expr tensor(const Json& value, std::string_view key);

  std::span<const Expr> tensors_;
  bool took_list_ = false;
};

using Forward = std::function<Expr(const Expr& x, Call& call)>;

/// What a layer shows about where its input has its channels.
enum class LayoutHint { none, channels_first, channels_last, rearranges };

/// A layer whose settings have been understood.
struct Recipe {
  Forward forward;
  /// In the order in which Keras saves them.
  std::vector<Slot> slots;
  LayoutHint hint = LayoutHint::none;
  /// It up-samples without blending.
  bool repeats_values = false;
  /// What it makes of integers depends on the backend.
  bool needs_floats = false;
};

/// A layer's settings while they are being read.
class Setup : public Config {
 public:
  Setup(const Json& config, const Dialect& dialect, std::string_view type, Recipe& recipe,
        std::string folder);

  /// Declares the next weight, and returns its slot.
  int weight(std::string name, WeightRole role = WeightRole::other, bool trainable = true,
             std::string_view folder = "");
  /// Declares a weight if a setting such as use_bias is on. Otherwise returns -1.
  int weight_if(std::string_view key, std::string name, WeightRole role = WeightRole::other);
  int weight_count() const { return static_cast<int>(recipe_.slots.size()); }
  Slot& slot(int index) { return recipe_.slots[index]; }
  /// Reads data_format.
  bool channels_first();
  void rearranges_axes() { recipe_.hint = LayoutHint::rearranges; }
  void repeats_values() { recipe_.repeats_values = true; }
  void needs_floats() { recipe_.needs_floats = true; }
  /// Reads a setting that is itself a layer.
  Forward inner_layer(std::string_view key) { return inner_layer(key, get(key)); }
  /// The same, from a changed copy of the setting.
  Forward inner_layer(std::string_view key, const Json& serialized);
  /// The settings of a layer in this one, for the caller to read. It must be one of `classes`.
  Setup inner_setup(std::string_view key, std::string_view folder, std::string_view classes);
  /// Reads a setting that names an activation.
  Forward activation(std::string_view key = "activation", std::string_view fallback = "linear");
  Forward named_activation(const Json& value) const;

  const Dialect& dialect;
  std::string_view type;
  /// The digit in a name such as Conv2D, or 0.
  int rank = 0;

 private:
  Recipe& recipe_;
  std::string folder_;
};

// Shared by a layer and the operation of the same meaning.

/// Reads interpolation, antialias and the settings that keep the aspect ratio.
std::function<Expr(const Expr&)> read_resizing(Config& config, const Shape& size);
Expr einsum(std::string_view equation, const Expr& a, const Expr& b);

}  // namespace cnnscope::keras
