#include <cmath>
#include <limits>

#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

constexpr float kNeverAttended = -std::numeric_limits<float>::infinity();

/// (batch, heads, tokens, features), also from (batch, tokens, heads x features).
Expr by_head(Call& call, size_t input, std::string_view heads) {
  const Expr x = call.input(input);
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("needs inputs of 3 or 4 axes, not {}", to_string(x.shape()));
  const Shape split = {x.extent(0), x.extent(1), call.attribute<int64_t>(heads), -1};
  return build::move_axis(build::reshape(x, split), 2, 1);
}

Expr after_past(Call& call, size_t past, const Expr& x) {
  return call.has_input(past) ? build::concatenate(std::vector{call.input(past), x}, 2) : x;
}

/// What masks add to the scores, if anything.
std::optional<Expr> attention_bias(Call& call, const Expr& scores) {
  std::optional<Expr> bias;
  const auto add = [&](const Expr& term) { bias = bias ? *bias + term : term; };
  const auto allow = [&](const Expr& allowed) { add(attention_mask(allowed)); };
  if (call.has_input(3)) {
    const bool is_boolean = call.setting(3).type == ElementType::boolean;
    Expr mask = call.input(3);
    build::Padding padding(mask.rank());
    if (mask.rank() > 0)
      padding.back().second = std::max<int64_t>(scores.extent(3) - mask.extent(-1), 0);
    mask = build::pad(mask, padding, is_boolean ? 0 : kNeverAttended);
    is_boolean ? allow(mask) : add(mask);
  }
  const Expr key = positions_along(scores, 3);
  Expr query = positions_along(scores, 2);
  if (call.has_input(4)) query = query + static_cast<float>(call.setting(4).expr.extent(2));
  if (call.has_input(6)) {
    const Expr lengths = build::along_axis(call.setting(6).floats(), 0, 4);
    query = query + lengths - static_cast<float>(scores.extent(2));
    allow(build::binary(BinaryOp::less, key, lengths));
  }
  const auto left = static_cast<float>(call.integer("left_window_size", -1));
  const auto right =
      static_cast<float>(call.flag("is_causal") ? 0 : call.integer("right_window_size", -1));
  if (left >= 0) allow(build::binary(BinaryOp::less_equal, query - left, key));
  if (right >= 0) allow(build::binary(BinaryOp::less_equal, key, query + right));
  return bias;
}

Results attention(Call& call) {
  const Expr query = by_head(call, 0, "q_num_heads");
  const Expr key = after_past(call, 4, by_head(call, 1, "kv_num_heads"));
  const Expr value = after_past(call, 5, by_head(call, 2, "kv_num_heads"));
  const int64_t heads = query.extent(1);
  const float scale = call.number("scale", 1 / std::sqrt(static_cast<float>(query.extent(3))));
  const Expr scores =
      build::matmul(query, build::move_axis(for_each_query_head(key, heads), 3, 2)) * scale;
  const float cap = call.number("softcap", 0);
  const Expr capped = cap > 0 ? build::unary(scores / cap, {UnaryOp::tanh}) * cap : scores;
  const std::optional<Expr> bias = attention_bias(call, scores);
  const Expr biased = bias ? capped + *bias : capped;
  const Expr shares = attention_weights(biased, bias);
  Expr y = build::matmul(shares, for_each_query_head(value, heads));
  if (call.setting(0).expr.rank() == 3)
    y = build::reshape(build::move_axis(y, 1, 2), {y.extent(0), y.extent(2), -1});
  const Expr stages[] = {scores, capped, biased, shares};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("there is no qk_matmul_output_mode {}", stage);
  return {y, key, value, stages[stage]};
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", attention,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionOperators; }

}  // namespace cnnscope::onnx
