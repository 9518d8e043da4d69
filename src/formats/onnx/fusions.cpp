// What ONNX Runtime's optimiser makes of several of ONNX's own operators.
#include <cmath>

#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Expr plus_input(Call& call, const Expr& x, size_t i, WeightRole role = WeightRole::other) {
  return call.has_input(i) ? x + call.input(i, role) : x;
}

Results fused_conv(Call& call) {
  const Expr y = plus_input(call, lowered_as("Conv", call, call.first_inputs(3))[0].expr, 3);
  if (!call.has("activation")) return y;
  return activated(y, call.attribute<std::string_view>("activation"),
                   call.attribute("activation_params", Floats()));
}

Results fused_gemm(Call& call) {
  const Expr y = lowered_as("Gemm", call, call.first_inputs(3))[0].expr;
  if (!call.has("activation")) return y;
  const auto name = call.attribute<std::string_view>("activation");
  Floats parameters;
  for (const std::string_view parameter : activation_parameters(name)) {
    parameters.push_back(call.attribute<float>(fmt::format("activation_{}", parameter)));
  }
  return activated(y, name, parameters);
}

Results fused_matmul(Call& call) {
  const auto turned = [&](Expr x, std::string_view batch, std::string_view matrix) {
    if (call.flag(batch)) x = build::move_axis(x, 0, -2);
    return call.flag(matrix) && x.rank() > 1 ? build::move_axis(x, -1, -2) : x;
  };
  const Expr a = turned(call.input(0), "transBatchA", "transA");
  const Expr b = turned(call.input(1, WeightRole::kernel), "transBatchB", "transB");
  return build::matmul(a, b) * call.number("alpha", 1);
}

template <UnaryOp op>
Results biased_function(Call& call) {
  return build::unary(plus_input(call, call.input(0), 1), {op});
}

Results quick_gelu(Call& call) { return build::swish(call.input(0), call.number("alpha", 1.702F)); }

template <bool centred>
Results skip_normalization(Call& call) {
  if (call.has_output(1) || call.has_output(2)) {
    fail<Unsupported>("gives its statistics, which is not supported");
  }
  const Expr sum = plus_input(call, call.input(0) + call.input(1), centred ? 4 : 3);
  std::vector<Value> inputs = call.first_inputs(centred ? 4 : 3);
  inputs.erase(inputs.begin());
  inputs[0] = sum;
  const Attributes epsilon = {{.name = "epsilon", .value = call.number("epsilon", 1e-12F)}};
  const auto* type = centred ? "LayerNormalization" : "RMSNormalization";
  return {lowered_as(type, call, inputs, epsilon)[0], {}, {}, sum};
}

/// The inputs are those of ONNX's own Attention.
Expr runtime_attention(Call& call, const std::vector<Value>& inputs) {
  const int64_t heads = call.attribute<int64_t>("num_heads");
  const float features = static_cast<float>(inputs[0].expr.extent(-1)) / static_cast<float>(heads);
  const float scale = call.number("scale", 0);
  return lowered_as("Attention", call, inputs,
                    {{.name = "q_num_heads", .value = heads},
                     {.name = "kv_num_heads", .value = heads},
                     {.name = "is_causal", .value = call.integer("unidirectional", 0)},
                     {.name = "scale", .value = scale != 0 ? scale : 1 / std::sqrt(features)}})[0]
      .expr;
}

Results projected_attention(Call& call) {
  call.refuse_inputs({3, 4, 6}, "a mask or past tokens");
  const Expr x = call.input(0);
  const Expr packed = build::matmul(x, call.input(1, WeightRole::kernel));
  return packed_attention(call, plus_input(call, packed, 2, WeightRole::bias),
                          call.first_inputs(6)[5]);
}

Results multi_head_attention(Call& call) {
  call.refuse_inputs({4, 6, 7, 8, 9}, "a mask or past tokens");
  std::vector<Value> inputs;
  for (int64_t i = 0, start = 0; i < 3; ++i) {
    if (!call.has_input(i) || call.setting(i).expr.rank() != 3) {
      fail<Unsupported>("takes its heads packed or apart, which is not supported");
    }
    const Expr x = call.input(i);
    inputs.emplace_back(call.has_input(3) ? x + build::slice(call.input(3), 0, start, x.extent(2))
                                          : x);
    start += x.extent(2);
  }
  inputs.push_back(call.first_inputs(6)[5]);
  return runtime_attention(call, inputs);
}

constexpr Operator kFusedOperators[] = {
    {"Attention", projected_attention,
     "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional"},
    {"BiasGelu", biased_function<UnaryOp::gelu>},
    {"FastGelu", biased_function<UnaryOp::gelu_tanh>},
    {"FusedConv", fused_conv,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", fused_gemm,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB"},
    {"Gelu", plain<UnaryOp::gelu>},
    {"MultiHeadAttention", multi_head_attention,
     "mask_filter_value num_heads scale unidirectional"},
    {"QuickGelu", quick_gelu, "alpha"},
    {"SkipLayerNormalization", skip_normalization<true>, "epsilon"},
    {"SkipSimplifiedLayerNormalization", skip_normalization<false>, "epsilon"},
};

}  // namespace

std::span<const Operator> fused_operators() { return kFusedOperators; }

Expr packed_attention(Call& call, const Expr& packed, const Value& bias) {
  const Integers sizes = call.attribute("qkv_hidden_sizes", Integers(3, packed.extent(-1) / 3));
  check_length("qkv_hidden_sizes", sizes.size(), 3);
  std::vector<Value> inputs;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    inputs.emplace_back(build::slice(packed, -1, start, size));
    start += size;
  }
  inputs.push_back(bias);
  return runtime_attention(call, inputs);
}

}  // namespace cnnscope::onnx
