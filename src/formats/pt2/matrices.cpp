#include <cmath>
#include <tuple>
#include <utility>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/einsum.h"
#include "formats/pt2/operators.h"
#include "graph/recurrent.h"

namespace cnnscope::pt2 {
namespace {

Results linear(Call& call) {
  const Expr x = call.self();
  const Expr y =
      build::matmul(x, build::move_axis(call.tensor("weight", WeightRole::kernel), 0, -1));
  return call.has("bias") ? y + call.tensor("bias", WeightRole::bias) : y;
}

Results matmul(Call& call) {
  const Expr x = call.self();
  return build::matmul(x, call.tensor(call.which("other mat2 vec tensor"), WeightRole::kernel));
}

Results add_product(Call& call) {
  const Expr x = call.tensor(call.which("mat1 batch1 mat"));
  const Expr y =
      scaled(build::matmul(x, call.tensor(call.which("mat2 batch2 vec"), WeightRole::kernel)),
             call.real("alpha", 1));
  const Expr bias = call.tensor("self", WeightRole::bias);
  const float beta = call.real("beta", 1);
  return beta == 0 ? y : y + scaled(bias, beta);
}

Results outer(Call& call) {
  const Expr x = expand_dims(call.self(), -1);
  return x * call.tensor("vec2");
}

Results contraction(Call& call) {
  call.ignore("path");
  return einsum(call.find("equation").text, call.tensors("tensors"));
}

Results attention(Call& call) {
  if (call.number("dropout_p", 0) > 0) {
    call.warning = kDropsNothing;
  }
  const Expr query = call.tensor("query");
  const bool shares_heads = call.flag("enable_gqa");
  const auto by_head = [&](const char* name) {
    return shares_heads ? for_each_query_head(call.tensor(name), query.extent(-3))
                        : call.tensor(name);
  };
  const float scale = call.real("scale", 1 / std::sqrt(static_cast<double>(query.extent(-1))));
  const Expr scores = build::matmul(query, build::move_axis(by_head("key"), -1, -2)) * scale;
  std::optional<Expr> bias;
  if (call.has("attn_mask")) bias = call.tensor("attn_mask");
  if (call.type(call.find("attn_mask")) == ElementType::boolean)
    bias = attention_mask(call.tensor("attn_mask"));
  if (call.flag("is_causal")) {
    const Expr earlier = attention_mask(build::binary(
        BinaryOp::less_equal, positions_along(scores, -1), positions_along(scores, -2)));
    bias = bias ? *bias + earlier : earlier;
  }
  return build::matmul(attention_weights(bias ? scores + *bias : scores, bias), by_head("value"));
}

Results safe_softmax(Call& call) {
  const Expr x = build::move_axis(call.self(), call.integer("dim"), -1);
  return build::move_axis(attention_weights(x, x), -1, call.integer("dim"));
}

template <build::Cell cell>
Results recurrence(Call& call) {
  if (call.number("dropout") > 0 && call.flag("train")) call.warning = kDropsNothing;
  call.ignore("train");
  const bool is_lstm = cell == build::Cell::lstm;
  const int batch_axis = call.flag("batch_first") ? 0 : 1;
  Expr x = build::move_axis(call.self(), batch_axis, 0);
  const std::vector<Expr> initial = is_lstm ? call.tensors("hx") : std::vector{call.tensor("hx")};
  const std::vector<Expr> weights = call.tensors("params");
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const int64_t passes = std::max<int64_t>(call.integer("num_layers"), 1) * directions;
  // Each pass has two kernels, and then any two biases and any projection.
  const int64_t each = std::ssize(weights) / passes;
  const int64_t usual = call.flag("has_biases") ? 4 : 2;
  if (each < usual || initial.size() != (is_lstm ? 2 : 1)) fail("has too few weights or states");
  std::vector<Expr> sequences, states, cells;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const auto weight = [&](int64_t i) {
      return build::move_axis(weights[pass * each + i], 0, -1);
    };
    build::Recurrence layer{.cell = cell, .kernel = weight(0), .recurrent_kernel = weight(1)};
    if (usual == 4) std::tie(layer.bias, layer.recurrent_bias) = std::pair(weight(2), weight(3));
    if (each > usual) layer.projection = weight(usual);
    if (cell == build::Cell::gru) layer.blocks = {1, 0, 2};
    if (call.node.name == "rnn_relu") layer.activation = build::relu;
    layer.backwards = pass % directions == 1;
    layer.initial_state = item_at(initial[0], 0, pass);
    if (is_lstm) layer.initial_cell = item_at(initial[1], 0, pass);
    const build::RecurrentResult result = build::recurrent(x, layer);
    sequences.push_back(result.sequence);
    states.push_back(result.state);
    cells.push_back(is_lstm ? result.cell : result.state);
    if (std::ssize(sequences) == directions)
      x = build::concatenate(std::exchange(sequences, {}), -1);
  }
  Results results = build::move_axis(x, 0, batch_axis);
  results.emplace_back(stack(states, 0));
  if (is_lstm) results.emplace_back(stack(cells, 0));
  return results;
}

constexpr Operator kMatrixOperators[] = {
    {"addmm addmv baddbmm", add_product},
    {"einsum", contraction},
    {"gru", recurrence<build::Cell::gru>},
    {"linear", linear},
    {"lstm", recurrence<build::Cell::lstm>},
    {"matmul linalg_matmul mm bmm mv dot", matmul},
    {"outer ger", outer},
    {"rnn_relu rnn_tanh", recurrence<build::Cell::simple>},
    {"_safe_softmax", safe_softmax},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention},
};

}  // namespace

std::span<const Operator> matrix_operators() { return kMatrixOperators; }

}  // namespace cnnscope::pt2
