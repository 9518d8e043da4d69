// The builder's convolutions, products, poolings and block rearrangements.
#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "graph/layout.h"
#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/pooling.h"

namespace cnnscope::build {
namespace {

Window sized_by_kernel(Window window, const Expr& kernel) {
  if (kernel.rank() != std::ssize(window) + 2) {
    fail("a {}-D convolution needs a kernel of {} axes, not {}", window.size(), window.size() + 2,
         to_string(kernel.shape()));
  }
  for (size_t i = 0; i < window.size(); ++i) window[i].size = kernel.extent(i);
  return window;
}

/// If `value` is zero padding along spatial axes, moves that into the window and gives its input.
ValueId absorb_padding(const Graph& graph, ValueId value, Window& window) {
  const Node& node = graph[value];
  const auto* pad = dynamic_cast<const prim::Pad*>(node.primitive.get());
  if (!pad || pad->value() != 0 || node.shape.size() != window.size() + 2) return value;
  const Shape& inner = graph[node.inputs[0]].shape;
  const prim::Lattice& lattice = pad->lattice();
  if (inner[0] != node.shape[0] || inner.back() != node.shape.back() || element_count(inner) == 0 ||
      lattice.steps != Shape(inner.size(), 1)) {
    return value;
  }
  for (size_t i = 0; i < window.size(); ++i) {
    window[i].pad_begin += lattice.starts[i + 1];
    window[i].pad_end += node.shape[i + 1] - inner[i + 1] - lattice.starts[i + 1];
  }
  return node.inputs[0];
}

Expr add_convolution(const Expr& x, const Expr& kernel, Window window, int64_t groups,
                     bool transposed) {
  window = sized_by_kernel(std::move(window), kernel);
  for (const WindowAxis& axis : window) axis.check();
  const Expr source = with_channels_last(x);
  const ValueId input =
      transposed ? source.view.value : absorb_padding(*x.graph, source.view.value, window);
  return node_like<prim::Convolution>(
      source, {input, kernel.view.value},
      prim::Convolution::Parameters{window, groups, transposed, kernel.view.order});
}

/// For depth_to_space: the extents that the channel axis splits into, and the order that puts each
/// factor after its spatial axis.
struct Blocks {
  Shape split;
  Axes interleave;
};

Blocks blocks_of(const Shape& small, const Shape& factors, int64_t channels, BlockOrder order) {
  const int spatial = rank_of(factors);
  const bool channels_lead = order == BlockOrder::channel_major;
  Blocks blocks{{small.begin(), small.end() - 1}, {0}};
  blocks.split.insert(blocks.split.end(), factors.begin(), factors.end());
  blocks.split.insert(blocks.split.end() - (channels_lead ? spatial : 0), channels);
  for (int i = 1; i <= spatial; ++i) {
    blocks.interleave.push_back(i);
    blocks.interleave.push_back(spatial + i + (channels_lead ? 1 : 0));
  }
  blocks.interleave.push_back(channels_lead ? spatial + 1 : 2 * spatial + 1);
  return blocks;
}

int64_t block_size(const Expr& x, const Shape& factors) {
  if (x.rank() != rank_of(factors) + 2) {
    fail("{} factors need an input of {} axes, not {}", factors.size(), factors.size() + 2,
         to_string(x.shape()));
  }
  if (std::ranges::any_of(factors, [](int64_t factor) { return factor < 1; })) {
    fail("factors must be at least 1, not {}", to_string(factors));
  }
  return element_count(factors);
}

}  // namespace

Expr convolution(const Expr& x, const Expr& kernel, Window window, int64_t groups) {
  const bool multiplies = kernel.rank() > 2 && kernel.extent(-2) == 1 && groups > 1 &&
                          x.extent(-1) == groups && kernel.extent(-1) > groups &&
                          kernel.extent(-1) % groups == 0;
  if (!multiplies) return add_convolution(x, kernel, std::move(window), groups, false);
  // A depth multiplier is a plain depthwise convolution of repeated channels.
  const Expr repeated = resample(x, {repeat_map(x.rank() - 1, groups, kernel.extent(-1) / groups)});
  return add_convolution(repeated, kernel, std::move(window), kernel.extent(-1), false);
}

Expr transposed_convolution(const Expr& x, const Expr& kernel, Window window, int64_t groups) {
  return add_convolution(x, kernel, std::move(window), groups, true);
}

Expr matmul(const Expr& a, const Expr& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? 0 : -2)) {
    fail("cannot multiply matrices of shapes {} and {}", to_string(a.shape()),
         to_string(b.shape()));
  }
  if (b.rank() == 2 && b.is_constant() && element_count(b.shape()) > 0) {
    return convolution(a, b, {});
  }
  if (a.rank() == 1 || b.rank() == 1) {
    const Expr product = a.rank() == 1 ? matmul(reshape(a, {1, a.extent(0)}), b)
                                       : matmul(a, reshape(b, {b.extent(0), 1}));
    Shape shape = product.shape();
    shape.erase(shape.end() - (a.rank() == 1 && b.rank() > 1 ? 2 : 1));
    return reshape(product, shape);
  }
  const auto batch_of = [](const Expr& x) {
    Shape shape = x.shape();
    shape.resize(shape.size() - 2);
    return shape;
  };
  const auto stacked = [batch = broadcast_shapes(batch_of(a), batch_of(b))](const Expr& x) {
    Shape shape = batch;
    shape.insert(shape.end(), {x.extent(-2), x.extent(-1)});
    return with_channels_last(broadcast_to(x, shape));
  };
  const Expr left = stacked(a);
  return node_like<prim::MatMul>(left, {left.view.value, stacked(b).view.value});
}

Expr average_pool(const Expr& x, const Window& window, bool count_padding) {
  windowed_shape(window, x.shape());
  std::vector<AxisMap> maps;
  maps.reserve(window.size());
  for (int i = 0; i < std::ssize(window); ++i) {
    maps.push_back(average_map(i + 1, x.extent(i + 1), window[i], count_padding));
  }
  return resample(with_channels_last(x), std::move(maps));
}

Expr max_pool(const Expr& x, const Window& window) {
  const Expr source = with_channels_last(x);
  return node_like<prim::MaxPool>(source, {source.view.value}, window);
}

SwitchStrides plane_numbering(const Shape& unpooled) { return prim::plane_numbering(unpooled); }

Expr max_pool_switches(const Expr& x, const Window& window, SwitchStrides numbering) {
  const Expr source = with_channels_last(x);
  return node_like<prim::MaxPoolSwitches>(source, {source.view.value},
                                          prim::Switching{window, x.shape(), std::move(numbering)});
}

Expr max_unpool(const Expr& x, const Expr& switches, const Window& window, const Shape& unpooled,
                SwitchStrides numbering) {
  element_count(unpooled);
  for (const WindowAxis& axis : window) axis.check();
  const Expr source = with_channels_last(x);
  return node_like<prim::Unpool>(source, {source.view.value, stored_plainly(switches)},
                                 prim::Switching{window, unpooled, std::move(numbering)},
                                 prim::Unpool::Overlap::assign);
}

Expr depth_to_space(const Expr& x, const Shape& factors, BlockOrder order) {
  const int64_t block = block_size(x, factors);
  if (x.extent(-1) % block != 0) {
    fail("{} channels do not divide into blocks of {}", x.extent(-1), to_string(factors));
  }
  Shape large = x.shape();
  large.back() /= block;
  for (size_t i = 0; i < factors.size(); ++i) large[i + 1] *= factors[i];
  const Blocks blocks = blocks_of(x.shape(), factors, large.back(), order);
  return with_channels_last(
      reshape(with_channels_last(transpose(reshape(x, blocks.split), blocks.interleave)), large));
}

Expr space_to_depth(const Expr& x, const Shape& factors, BlockOrder order) {
  const int64_t block = block_size(x, factors);
  Shape small = x.shape();
  small.back() *= block;
  for (size_t i = 0; i < factors.size(); ++i) {
    if (small[i + 1] % factors[i] != 0) {
      fail("an axis of {} does not divide into blocks of {}", small[i + 1], factors[i]);
    }
    small[i + 1] /= factors[i];
  }
  const Blocks blocks = blocks_of(small, factors, x.extent(-1), order);
  const Expr interleaved = reshape(x, permuted(blocks.split, blocks.interleave));
  return with_channels_last(
      reshape(with_channels_last(transpose(interleaved, inverse_order(blocks.interleave))), small));
}

}  // namespace cnnscope::build
