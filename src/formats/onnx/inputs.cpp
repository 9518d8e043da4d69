#include "formats/onnx/inputs.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/expressions.h"

namespace cnnscope::onnx {
namespace {

/// These read channels from axis 1.
constexpr std::string_view kWindowed[] = {"Conv",
                                          "ConvTranspose",
                                          "ConvInteger",
                                          "FusedConv",
                                          "QLinearConv",
                                          "MaxPool",
                                          "AveragePool",
                                          "GlobalAveragePool",
                                          "BatchNormalization",
                                          "InstanceNormalization",
                                          "SpaceToDepth"};
/// These leave every axis where it is.
constexpr std::string_view kInPlace[] = {"Add",
                                         "Sub",
                                         "Mul",
                                         "Div",
                                         "Cast",
                                         "Clip",
                                         "Identity",
                                         "Relu",
                                         "Concat",
                                         "Pad",
                                         "Slice",
                                         "Upsample",
                                         "Resize",
                                         "Split",
                                         "QuantizeLinear",
                                         "DequantizeLinear",
                                         "ImageScaler",
                                         "QLinearAdd",
                                         "QLinearMul"};

template <class Kind>
const Kind* attribute_if(const NodeProto& node, std::string_view name) {
  const Attribute* attribute = find_attribute(node.attributes, name);
  return attribute ? std::get_if<Kind>(&attribute->value) : nullptr;
}

/// The first window that an input reaches, and the input's axis that it takes for channels.
struct FirstWindow {
  const NodeProto* node;
  int channel_axis;
};

std::optional<FirstWindow> first_window(const GraphProto& graph, std::string_view input, int rank) {
  // For each tensor reached: which of the input's axes each of its axes is.
  std::unordered_map<std::string_view, Axes> reached{{input, identity_order(rank)}};
  for (const NodeProto& node : graph.nodes) {
    const auto from =
        std::ranges::find_if(node.inputs, [&](auto name) { return reached.contains(name); });
    if (from == node.inputs.end()) continue;
    Axes order = reached[*from];
    if (std::ranges::count(kWindowed, node.type) > 0) {
      const auto* last = attribute_if<int64_t>(node, "channels_last");
      return FirstWindow{&node, last && *last != 0 ? order.back() : order[1]};
    }
    if (node.type == "Transpose") {
      const auto* perm = attribute_if<Integers>(node, "perm");
      if (!perm || !std::ranges::is_permutation(*perm, identity_order(rank))) continue;
      order = permuted(order, Axes(perm->begin(), perm->end()));
    } else if (std::ranges::count(kInPlace, node.type) == 0) {
      continue;
    }
    for (const std::string_view output : node.outputs) reached.emplace(output, order);
  }
  return {};
}

/// The shape of a Conv's kernel, if it is stored as it is used.
const Shape* stored_kernel_shape(const GraphProto& graph, const NodeProto& node) {
  if ((node.type != "Conv" && node.type != "FusedConv") || node.inputs.size() < 2) return nullptr;
  const auto kernel = std::ranges::find(graph.initializers, node.inputs[1], &StoredTensor::name);
  return kernel != graph.initializers.end() && kernel->values ? &kernel->values->shape() : nullptr;
}

InputSpec describe_input(const ModelProto& model, const ValueInfo& input) {
  const ElementTraits traits = traits_of(input.type);
  if (traits.bits == 0) {
    fail("input '{}' is not an array of numbers. Export the model without the step that decodes it",
         input.name);
  }
  InputSpec spec{std::string(input.name), input.has_shape ? input.shape : Shape(4, -1), -1,
                 traits.integer};
  const int rank = rank_of(spec.shape);
  const auto window = rank > 2 ? first_window(model.graph, input.name, rank) : std::nullopt;
  if (!window) {
    const bool from_tensorflow = model.producer == "tf2onnx" || model.producer == "keras2onnx";
    spec.channel_axis = likely_channel_axis(spec.shape, from_tensorflow);
    return spec;
  }
  spec.channel_axis = window->channel_axis;
  const Shape* kernel = stored_kernel_shape(model.graph, *window->node);
  const auto* groups = attribute_if<int64_t>(*window->node, "group");
  if (spec.shape[spec.channel_axis] == -1 && kernel && rank_of(*kernel) == rank &&
      (!groups || *groups == 1) && window->node->inputs[0] == input.name) {
    spec.shape[spec.channel_axis] = (*kernel)[1];
  }
  return spec;
}

}  // namespace

std::vector<InputSpec> describe_inputs(const ModelProto& model) {
  if (model.graph.inputs.size() > limits::kModelInputs) {
    fail("the model is past the limit of {} inputs", limits::kModelInputs);
  }
  std::vector<InputSpec> specs;
  for (const ValueInfo& input : model.graph.inputs) specs.push_back(describe_input(model, input));
  return specs;
}

}  // namespace cnnscope::onnx
