#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/error.h"
#include "graph/build.h"
#include "graph/graph.h"

namespace cnnscope {

struct InputSpec {
  std::string name;
  /// With the batch axis, in the model's own order. -1 is an open extent.
  Shape shape;
  int channel_axis = -1;
  /// The file declares an integer type, such as uint8 pixels.
  bool integer = false;
  /// For real values that are quantised to 8 bits: the mean and the deviation under which each
  /// level of a pixel is one code.
  struct Levels {
    float mean;
    float std;
  };
  std::optional<Levels> levels = {};
};

enum class Loss { unknown, quantities, classes };

/// What a model file says before any shape is chosen.
struct ModelInfo {
  /// For people: "Keras 2.4.0", "ONNX opset 13".
  std::string format;
  std::vector<InputSpec> inputs;
  /// Free-form entries, such as ONNX's metadata_props.
  std::map<std::string, std::string> metadata;
  /// Every file that the description and the weights come from.
  std::vector<std::filesystem::path> files;
  /// What the loss that it was trained with says of its outputs.
  Loss loss = Loss::unknown;
  /// The program that wrote the file, where it says: "pytorch", "tf2onnx".
  std::string producer = {};
  /// Its layers are an exporter's operators, rather than those that its author wrote.
  bool lists_operators = true;
};

/// Builds the layer that a user stands in for one in the file, from that layer's inputs.
using StandIn = std::function<build::Expr(std::span<const build::Expr> inputs)>;
/// By layer name.
using StandIns = std::map<std::string, StandIn>;

/// Throws UsageError for a stand-in that is not among those `used`. `kind` says what one may name.
void check_stand_ins_used(const StandIns& stand_ins, const std::set<std::string>& used,
                          const Graph& graph, std::string_view kind);

/// A SkippedLayer's cause. `problem` continues "layer 'name' ...". A layer is `replaceable` if a
/// stand-in, which has no weights and one result, might do its work.
std::string skip_cause(std::string_view name, std::string_view problem, bool replaceable);

/// The `problem` of a layer whose building threw. Throws if the whole model is at fault, and
/// otherwise notes the graph's misfit. `place` names the layer.
std::string building_problem(Graph& graph, std::string_view place, const Error& error);

/// A parsed model file. It is immutable, and its graphs share one Constant for each weight.
/// Its errors leave out the model file's path, which the caller adds.
class ModelSource {
 public:
  virtual ~ModelSource() = default;
  virtual const ModelInfo& info() const = 0;
  /// The graph for one shape of each input. A layer that cannot be built is listed as skipped,
  /// with all that depend on it. A damaged file throws an Error that names the layer. A stand-in
  /// that matches no layer throws UsageError.
  virtual Graph lower(std::span<const Shape> input_shapes, const StandIns& stand_ins) const = 0;
};

}  // namespace cnnscope
