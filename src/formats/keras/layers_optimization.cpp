// The wrappers that TensorFlow Model Optimization leaves in a model that it has pruned, or has
// trained for quantisation.
#include <map>
#include <utility>

#include "formats/keras/tables.h"
#include "graph/layout.h"
#include "graph/quantization.h"

namespace cnnscope::keras {
namespace {

/// What a wrapper does to the weights of its layer, by slot.
using WeightChanges = std::map<int, Forward>;

Forward with_changed_weights(Forward inner, WeightChanges changes) {
  return [inner = std::move(inner), changes = std::move(changes)](const Expr& x, Call& call) {
    const Call::Fetch stored = call.fetch;
    call.fetch = [&](int slot, const Shape& shape) {
      ConstantPtr values = stored(slot, shape);
      if (!changes.contains(slot)) return values;
      const Expr changed = changes.at(slot)(build::constant(call.graph, values), call);
      return call.graph[build::stored_plainly(changed)].constant;
    };
    Expr y = inner(x, call);
    call.fetch = stored;
    return y;
  };
}

int fixed_weight(Setup& layer, std::string name) {
  return layer.weight(std::move(name), WeightRole::other, false);
}

/// Reads the wrapped layer. These wrappers know a depthwise kernel by its name in Keras 2.
Forward wrapped_layer(Setup& layer, const Json& serialized) {
  const int first = layer.weight_count();
  Forward inner = layer.inner_layer("layer", serialized);
  if (serialized["class_name"].text.starts_with("DepthwiseConv")) {
    layer.slot(first).name = "depthwise_kernel";
  }
  return inner;
}

Forward read_pruning(Setup& layer) {
  layer.ignore("pruning_schedule block_size block_pooling_type sparsity_m_by_n");
  const int first = layer.weight_count();
  Forward inner = wrapped_layer(layer, layer.get("layer"));
  const int end = layer.weight_count();
  WeightChanges masks;
  for (int slot = first; slot < end; ++slot) {
    const std::string name = layer.slot(slot).name;
    if (!name.ends_with("kernel") || name == "depthwise_kernel") continue;
    masks[slot] = [mask = fixed_weight(layer, "mask")](const Expr& weight, Call& call) {
      return weight * call.weight(mask, weight.shape());
    };
    fixed_weight(layer, "threshold");
  }
  fixed_weight(layer, "pruning_step");
  layer.slot(end).copies_before = static_cast<int>(masks.size());
  return with_changed_weights(std::move(inner), std::move(masks));
}

/// Declares a range, and gives TensorFlow's fake quantisation to it. The range is moved a little,
/// so that zero has a code.
Forward fake_quantizer(Setup& layer, const std::string& name, int64_t bits, bool narrow,
                       bool per_channel = false) {
  if (bits < 2 || bits > 16)
    fail<Unsupported>("quantises to {} bits, which is not supported", bits);
  const int minimum = fixed_weight(layer, name + "_min");
  const int maximum = fixed_weight(layer, name + "_max");
  const float lowest = narrow ? 1 : 0;
  const auto highest = static_cast<float>((1 << bits) - 1);
  return [=](const Expr& x, Call& call) {
    const Shape shape = per_channel ? Shape{x.extent(-1)} : Shape{};
    const Expr low = call.weight(minimum, shape);
    const Expr scale = (call.weight(maximum, shape) - low) / (highest - lowest);
    // Until it is trained, a range may be empty, and then gives zeros.
    const Expr divisor = build::where(scale, scale, call.scalar(1));
    const Expr zero = build::unary(build::unary(lowest - low / divisor + 0.5F, {UnaryOp::floor}),
                                   {UnaryOp::clamp, lowest, highest});
    return (build::quantize(x, divisor, zero, lowest, highest) - zero) * scale;
  };
}

Forward read_quantize_layer(Setup& layer) {
  const Json& quantizer = layer.get("quantizer");
  Forward forward = [](const Expr& x, Call&) { return x; };
  if (!quantizer.is_null()) {
    Setup settings = layer.inner_setup(
        "quantizer", "", "AllValuesQuantizer LastValueQuantizer MovingAverageQuantizer");
    settings.ignore("symmetric");  // it shapes the range in training
    settings.require_off("per_axis");
    forward = fake_quantizer(layer, layer.get("name").text, settings.integer("num_bits"),
                             settings.flag("narrow_range", false));
    settings.check_all_read();
  }
  fixed_weight(layer, "optimizer_step");
  return forward;
}

/// Takes a layer's activation out of its settings, and out of the wrappers around it.
Json taken_activation(Json& settings) {
  Json activation = settings.take("activation");
  if (activation["class_name"].text == "QuantizeAwareActivation") {
    activation = Json(activation["config"]["activation"]);
  }
  return activation;
}

/// The library's own schemes are known by their names. Any other is the user's code.
Forward read_quantize_wrapper(Setup& layer) {
  Setup scheme = layer.inner_setup(
      "quantize_config", "",
      "NoOpQuantizeConfig Default8BitQuantizeConfig Default8BitConvQuantizeConfig "
      "Default8BitConvTransposeQuantizeConfig Default8BitActivationQuantizeConfig "
      "Default8BitOutputQuantizeConfig DefaultNBitQuantizeConfig DefaultNBitConvQuantizeConfig "
      "DefaultNBitConvTransposeQuantizeConfig DefaultNBitActivationQuantizeConfig "
      "DefaultNBitOutputQuantizeConfig");
  const auto is_for = [&](std::string_view kind) {
    return scheme.type.ends_with(fmt::format("Bit{}QuantizeConfig", kind));
  };
  const Json& activations = scheme.get("activation_attrs");
  if (activations.items.size() > 1 ||
      (!activations.items.empty() && activations.at(0).text != "activation")) {
    scheme.reject("activation_attrs");
  }
  Json wrapped = layer.get("layer");
  Json settings = wrapped.take("config");
  const Json activation = activations.items.empty() ? Json() : taken_activation(settings);
  const bool quantizes_output =
      scheme.flag("quantize_output", is_for("Output") || is_for("Activation")) &&
      (!is_for("Activation") || is_one_of(settings["activation"].text, "relu relu6 swish gelu"));
  wrapped.add("config", std::move(settings));
  const int first = layer.weight_count();
  Forward inner = wrapped_layer(layer, wrapped);
  const int end = layer.weight_count();

  // A .keras file has the quantised weights among the wrapper's own, which since its second
  // version start with a copy of every weight that is trained.
  int copies = 0;
  for (int slot = first; slot < end && layer.type.ends_with("V2"); ++slot) {
    copies += layer.slot(slot).trainable && layer.flag("trainable", true) ? 1 : 0;
  }
  const int step = fixed_weight(layer, "optimizer_step");
  WeightChanges quantizers;
  for (const Json& name : scheme.get("weight_attrs").items) {
    int slot = first;
    while (slot < end && layer.slot(slot).name != name.text) ++slot;
    if (slot == end) scheme.reject("weight_attrs");
    layer.slot(slot).folder = layer.slot(step).folder;
    layer.slot(slot).copies_before = std::exchange(copies, 0);
    quantizers[slot] = fake_quantizer(layer, name.text, scheme.integer("num_bits_weight", 8), true,
                                      is_for("Conv"));
  }
  layer.slot(step).copies_before = copies;

  std::vector<Forward> stages = {with_changed_weights(std::move(inner), std::move(quantizers))};
  const int64_t bits = scheme.integer("num_bits_activation", 8);
  const auto quantize_if = [&](bool does, const std::string& name) {
    if (does) stages.push_back(fake_quantizer(layer, name, bits, false));
  };
  if (!activation.is_null() && activation["class_name"].text != "NoOpActivation") {
    quantize_if(is_one_of(activation.text, "softmax sigmoid tanh gelu"), "pre_activation");
    stages.push_back(layer.named_activation(activation));
    quantize_if(is_one_of(activation.text, "linear relu swish gelu"), "post_activation");
  }
  quantize_if(quantizes_output, "output");
  scheme.ignore("num_bits_weight");
  scheme.check_all_read();
  return [stages](Expr x, Call& call) {
    for (const Forward& stage : stages) x = stage(x, call);
    return x;
  };
}

}  // namespace

std::span<const LayerRow> optimization_layers() {
  static constexpr LayerRow kRows[] = {
      {"PruneLowMagnitude", "layer", read_pruning},
      {"QuantizeLayer", "quantizer", read_quantize_layer},
      {"QuantizeWrapper QuantizeWrapperV2", "layer quantize_config", read_quantize_wrapper},
  };
  return kRows;
}

}  // namespace cnnscope::keras
