#include <algorithm>
#include <cmath>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/keras/tables.h"
#include "graph/contraction.h"

namespace cnnscope::keras {
namespace {

Forward read_dense(Setup& layer) {
  layer.rearranges_axes();
  const int64_t units = layer.positive("units");
  const int kernel = layer.weight("kernel", WeightRole::kernel);
  const int bias = layer.weight_if("use_bias", "bias", WeightRole::bias);
  return [=, activation = layer.activation()](const Expr& x, Call& call) {
    Expr y = build::matmul(x, call.weight(kernel, {x.extent(-1), units}));
    if (bias >= 0) y = y + call.weight(bias, {units});
    return activation(y, call);
  };
}

bool has_label(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

/// The three parts of "ab,bc->ac", with "..." written out as digits.
struct Equation {
  Equation(std::string_view text, int left_rank) {
    const size_t comma = text.find(',');
    const size_t arrow = text.find("->");
    if (comma > arrow || arrow == text.npos) reject(text);
    left = text.substr(0, comma);
    right = text.substr(comma + 1, arrow - comma - 1);
    result = text.substr(arrow + 2);
    for (std::string* part : {&left, &right, &result}) std::erase(*part, ' ');
    elided = std::clamp(left_rank + 3 - static_cast<int>(left.size()), 0, limits::kRank);
    if (!has_label(left, '.')) elided = 0;
    for (std::string* part : {&left, &right, &result}) {
      const size_t dots = part->find("...");
      if (dots != part->npos) part->replace(dots, 3, std::string("01234567", elided));
      if (std::ssize(*part) > limits::kRank) reject(text);
      for (const char label : *part) {
        const int uses =
            has_label(left, label) + has_label(right, label) + has_label(result, label);
        const bool repeated = part->find(label) != part->rfind(label);
        if (repeated || (part == &result && uses < 2)) reject(text);
      }
    }
    if (std::ssize(left) != left_rank) fail("cannot apply '{}' to {} axes", text, left_rank);
  }
  [[noreturn]] static void reject(std::string_view text) {
    fail<Unsupported>("has the equation '{}', which is not supported", text);
  }

  std::string left, right, result;
  int elided = 0;
};

Forward read_einsum_dense(Setup& layer) {
  layer.rearranges_axes();
  const std::string text = layer.get("equation").text;
  const Json& declared = layer.get("output_shape");
  const Shape partial = declared_shape(declared.is_array() ? declared : Json::array({declared}));
  const std::string bias_labels = layer.get("bias_axes").text;
  const int kernel = layer.weight("kernel", WeightRole::kernel);
  const int bias = bias_labels.empty() ? -1 : layer.weight("bias", WeightRole::bias);
  return [=, activation = layer.activation()](const Expr& x, Call& call) {
    const Equation equation(text, x.rank());
    // output_shape leaves out the batch axis and whatever "..." stands for.
    std::string sized = equation.result;
    if (!sized.empty()) sized.erase(0, 1);
    std::erase_if(sized, [](char label) { return label >= '0' && label <= '9'; });
    Shape shape;
    for (const char label : equation.right) {
      if (has_label(equation.left, label)) {
        shape.push_back(x.extent(equation.left.find(label)));
      } else if (has_label(sized, label) && sized.size() == partial.size()) {
        shape.push_back(partial[sized.find(label)]);
      } else {
        Equation::reject(text);
      }
    }
    Expr y = einsum(text, x, call.weight(kernel, shape));
    if (bias >= 0) {
      Shape axes;
      for (const char label : bias_labels) {
        if (!has_label(equation.result, label)) Equation::reject(text);
        axes.push_back(static_cast<int64_t>(equation.result.find(label)));
      }
      y = y + call.weight_along(bias, y, sorted_axes(axes, y.rank()));
    }
    return activation(y, call);
  };
}

/// One of attention's four dense layers, from the last `consumed` axes to those of `produced`.
struct Projection {
  Projection(Setup& layer, const std::string& name)
      : kernel(layer.weight(name + "/kernel", WeightRole::other, true, name + "_dense/")),
        bias(layer.flag("use_bias", true)
                 ? layer.weight(name + "/bias", WeightRole::other, true, name + "_dense/")
                 : -1) {}

  Expr operator()(const Expr& x, Call& call, int consumed, const Shape& produced) const {
    Shape outer = x.shape();
    Shape stored(outer.end() - consumed, outer.end());
    const int64_t depth = element_count(stored);
    stored.insert(stored.end(), produced.begin(), produced.end());
    const Expr matrix = build::reshape(call.weight(kernel, stored), {depth, -1});
    outer.resize(outer.size() - consumed);
    Shape flat = outer;
    flat.push_back(depth);
    Expr y = build::matmul(build::reshape(x, flat), matrix);
    if (bias >= 0) y = y + build::reshape(call.weight(bias, produced), {-1});
    outer.insert(outer.end(), produced.begin(), produced.end());
    return build::reshape(y, outer);
  }

  int kernel;
  int bias;
};

Forward read_attention(Setup& layer) {
  layer.ignore("dropout flash_attention query_shape key_shape value_shape softmax_robust_masking");
  for (const char* key : {"use_gate", "sliding_window"}) layer.require_off(key);
  const int64_t heads = layer.positive("num_heads");
  const int64_t key_size = layer.positive("key_dim");
  const int64_t value_size = layer.positive("value_dim", key_size);
  const Shape output_shape = layer.integers("output_shape", Shape{});
  const Shape chosen_axes = layer.integers("attention_axes", Shape{});
  const Projection to_query(layer, "query");
  const Projection to_key(layer, "key");
  const Projection to_value(layer, "value");
  const Projection to_output(layer, "output");
  return [=](const Expr& x, Call& call) {
    for (const std::string_view key :
         words("attention_mask query_mask value_mask key_mask use_causal_mask")) {
      call.require_off(key);
    }
    const Expr values = call.tensor("value");
    const Expr keys = call.given("key") ? call.tensor("key") : values;
    const int rank = x.rank();
    if (rank < 3 || values.rank() != rank || keys.rank() != rank) {
      fail("needs a query, key and value with the same number of axes, at least 3");
    }
    const Axes attended =
        chosen_axes.empty() ? other_axes({0, rank - 1}, rank) : sorted_axes(chosen_axes, rank);
    std::string shared, query, key, query_only, key_only;
    for (int axis = 0; axis < rank - 1; ++axis) {
      const bool attends = std::binary_search(attended.begin(), attended.end(), axis);
      query += static_cast<char>('a' + axis);
      key += static_cast<char>((attends ? 'A' : 'a') + axis);
      (attends ? query_only : shared) += query.back();
      if (attends) key_only += key.back();
    }
    const std::string scored = shared + "y" + query_only + key_only;
    const Expr scaled = to_query(x, call, 1, {heads, key_size}) * (1 / std::sqrt(1.0F * key_size));
    const Expr scores = einsum(fmt::format("{}yz,{}yz->{}", query, key, scored), scaled,
                               to_key(keys, call, 1, {heads, key_size}));
    Shape rows = scores.shape();
    rows.resize(rows.size() - key_only.size());
    rows.push_back(-1);
    const Expr shares =
        build::reshape(build::softmax(build::reshape(scores, rows), -1), scores.shape());
    if (call.flag("return_attention_scores", false)) call.more_outputs.push_back(shares);
    const Expr mixed = einsum(fmt::format("{},{}yz->{}yz", scored, key, query), shares,
                              to_value(values, call, 1, {heads, value_size}));
    return to_output(mixed, call, 2, output_shape.empty() ? Shape{x.extent(-1)} : output_shape);
  };
}

}  // namespace

Expr einsum(std::string_view text, const Expr& a, const Expr& b) {
  const Equation equation(text, a.rank());
  if (std::ssize(equation.right) != b.rank()) fail("cannot apply '{}' to {} axes", text, b.rank());
  const build::Labelled left{a, equation.left};
  const build::Labelled right{b, equation.right};
  for (const char label : left.labels + right.labels) {
    if (!left.has(label) || !right.has(label)) {
      if (!has_label(equation.result, label)) Equation::reject(text);
    } else if (a.extent(left.axis(label)) != b.extent(right.axis(label))) {
      fail("cannot apply '{}' to {} and {}", text, to_string(a.shape()), to_string(b.shape()));
    }
  }
  Expr y = build::contracted(left, right, equation.result).arranged(equation.result);
  y.view.channel_axis = y.rank() - 1;
  return y;
}

std::span<const LayerRow> dense_layers() {
  static constexpr LayerRow kRows[] = {
      {"Dense", "units activation use_bias", read_dense},
      {"EinsumDense", "equation output_shape activation bias_axes", read_einsum_dense},
      {"MultiHeadAttention",
       "num_heads key_dim value_dim dropout use_bias output_shape attention_axes", read_attention},
  };
  return kRows;
}

}  // namespace cnnscope::keras
