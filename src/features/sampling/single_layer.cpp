#include "cnnscope/single_layer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cnnscope/array_file.h"
#include "cnnscope/picture.h"
#include "core/error.h"
#include "core/random.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/sampling/named_filters.h"
#include "formats/keras/keras.h"
#include "media/pixels.h"
#include "model/costs.h"
#include "model/read_input.h"
#include "runtime/function.h"

namespace cnnscope {
namespace {

/// An input as the layer takes it.
struct LoneInput {
  Tensor values;
  bool is_picture = false;
  /// It has four axes, and a 3-D layer reads it as volumes of one channel.
  bool is_volume = false;
};

LoneInput read_lone_input(const std::string& source, const keras::LayerSpec& layer,
                          std::vector<Note>& notes) {
  constexpr std::string_view kCounting = "arange:";
  if (source.starts_with(kCounting)) {
    Tensor values(parse_extents(source.substr(kCounting.size())));
    for (int64_t i = 0; i < values.size(); ++i) values.data()[i] = static_cast<float>(i);
    return {values};
  }
  if (is_npy(source)) return {read_npy(source)};
  const Picture stored = read_picture(source);
  const int64_t channels = stored.channels < 3 ? 1 : 3;
  const Picture picture = as_pixels(stored, {}, channels);
  if (!picture.changes.empty()) notes.push_back(pixels_note("", picture.changes));
  const Tensor values = picture_values(picture, channels, picture.height, picture.width)
                            .reshaped({1, picture.height, picture.width, channels});
  return {layer.channels_first ? transposed(values, {0, 3, 1, 2}) : values, true};
}

/// Gives an array the batch and channel axes that the layer needs, if it has too few.
void complete_axes(LoneInput& input, const keras::LayerSpec& layer, std::vector<Note>& notes) {
  Shape shape = input.values.shape();
  const int missing = layer.spatial_axes + 2 - rank_of(shape);
  if (layer.spatial_axes == 0 || missing < 1 || missing > 2) return;
  const bool adds_batch = missing == 2 || (layer.spatial_axes < 3 && shape[0] != 1);
  const bool adds_channels = missing == 2 || !adds_batch;
  input.is_volume = layer.spatial_axes == 3 && !adds_batch;
  if (adds_batch) shape.insert(shape.begin(), 1);
  if (adds_channels) shape.insert(layer.channels_first ? shape.begin() + 1 : shape.end(), 1);
  constexpr std::string_view kKinds[] = {"sequence", "plane", "volume"};
  notes.push_back(
      {fmt::format("{} takes {} axes, so {} is read as a {}{}: {}", layer.type, shape.size(),
                   to_string(input.values.shape()), kKinds[layer.spatial_axes - 1],
                   adds_channels ? " of one channel" : " with its channels", to_string(shape))});
  input.values = input.values.reshaped(shape);
}

/// Takes a volume's added channel axis out of the result again, if it is still single.
void drop_added_channels(LayerValues& output, const LoneInput& input) {
  Shape shape = output.shape();
  if (!input.is_volume || shape[output.channel_axis] != 1) return;
  shape.erase(shape.begin() + output.channel_axis);
  output.channel_axis = rank_of(shape) - 1;
  output.stored = output.stored.reshaped(shape);
  output.order = identity_order(rank_of(shape));
}

class LoneWeights {
 public:
  LoneWeights(std::string type, const SingleLayerOptions& options, std::vector<Note>& notes)
      : type_(std::move(type)), options_(options), notes_(notes) {}

  Tensor make(const std::string& name, WeightRole role, const Shape& shape) {
    if (role != WeightRole::kernel) {
      const bool scales =
          name.ends_with("gamma") || name.ends_with("scale") || name.ends_with("variance");
      return Tensor::filled(shape, scales ? 1 : 0);
    }
    const size_t place = kernels_++;
    if (place < options_.kernels.size()) return given(options_.kernels[place], name, shape);
    notes_.push_back({fmt::format("{} {} is random, from seed {}. Choose one with {}", name,
                                  to_string(shape), options_.seed, option("kernel"))});
    // Glorot's limit, which is Keras's default.
    const double fans = static_cast<double>(element_count(shape)) *
                        (1.0 / shape.back() + 1.0 / shape[std::max(rank_of(shape) - 2, 0)]);
    const auto limit = static_cast<float>(std::sqrt(6 / fans));
    return uniform_tensor(shape, -limit, limit, options_.seed + (place << 24));
  }

  void check_all_used() const {
    if (kernels_ < options_.kernels.size()) {
      fail<UsageError>("has no kernel for '{}'. Leave that out", options_.kernels[kernels_]);
    }
  }

 private:
  Tensor given(const std::string& source, const std::string& name, const Shape& shape) const {
    const Shape size(shape.begin(), shape.end() - std::min(rank_of(shape), 2));
    const std::vector<std::string> names = filter_names();
    const bool named = std::ranges::count(names, source) > 0;
    if (!named && source.find_first_of("./") == source.npos && !is_npy(source)) {
      fail<UsageError>("'{}' is neither a .npy file nor a filter's name{}", source,
                       suggestion(source, names));
    }
    Tensor values = named ? named_filter(source, size) : read_npy(source);
    if (values.shape() == shape) return values;
    if (size.empty() || values.shape() != size) {
      fail("{}: has shape {}, but {} needs {}{}", source, to_string(values.shape()), name,
           to_string(shape), size.empty() ? "" : ", or one filter of " + to_string(size));
    }
    const bool depthwise = type_.starts_with("Depthwise") || name.starts_with("depthwise");
    const KernelLayout dense =
        type_.ends_with("Transpose") ? KernelLayout::out_in : KernelLayout::in_out;
    return kernel_of_filter(values, shape, depthwise ? KernelLayout::in_multiplier : dense);
  }

  std::string type_;
  const SingleLayerOptions& options_;
  std::vector<Note>& notes_;
  size_t kernels_ = 0;
};

}  // namespace

SingleLayerRun run_single_layer(std::string_view spec, const std::vector<std::string>& inputs,
                                const SingleLayerOptions& options) {
  const keras::LayerSpec layer = keras::layer_spec(spec);
  if (inputs.empty()) fail<UsageError>("{} needs an input", layer.type);
  const ThreadScope scope(options.threads);
  SingleLayerRun run;
  std::vector<Tensor> values;
  std::vector<Shape> shapes;
  LoneInput first;
  for (const std::string& source : inputs) {
    LoneInput input = read_lone_input(source, layer, run.notes);
    if (values.empty()) run.input_shape = input.values.shape();
    complete_axes(input, layer, run.notes);
    if (values.empty()) first = input;
    values.push_back(input.values);
    shapes.push_back(input.values.shape());
  }
  if (layer.type.starts_with("MaxUnpooling") && inputs.size() == 1) {
    run.notes.push_back({"with no second input of switches, the input is pooled first"});
  }

  LoneWeights weights(layer.type, options, run.notes);
  const auto define = [&](std::span<const build::Expr> in) {
    Graph& graph = *in[0].graph;
    graph.layers.push_back(layer.build(in, [&](const auto& name, auto role, const auto& shape) {
      return Constant::of(weights.make(name, role, shape));
    }));
    weights.check_all_used();
    const Summary costs = count_costs(graph);
    run.parameters = costs.params;
    run.multiply_adds = costs.macs;
    run.output.channel_axis = graph.layers[0].view.channel_axis;
    return std::vector{build::as_float({&graph, graph.layers[0].view})};
  };
  run.output.stored =
      within(layer.type, [&] { return plan_function(shapes, define)->run(values)[0]; });
  run.output.name = spec;
  run.output.type = layer.type;
  run.output.order = identity_order(run.output.stored.rank());
  run.from_picture = first.is_picture;
  drop_added_channels(run.output, first);
  return run;
}

}  // namespace cnnscope
