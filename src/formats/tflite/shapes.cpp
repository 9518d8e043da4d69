// Operators that move, pick and make values.
#include <algorithm>

#include "core/shape.h"
#include "formats/tflite/operators.h"

namespace cnnscope::tflite {
namespace {

Expr whole_numbers(Graph& graph, const Shape& numbers) {
  return tabulated(graph, {std::ssize(numbers)},
                   [numbers](int64_t i) { return static_cast<float>(numbers[i]); });
}

Results reshape(Call& call) {
  if (call.has_input(1) && call.known(1).rank() == 1)
    return build::reshape(call.input(0), call.integers(1));
  const Shape shape = numbers_of(call.options<schema::Reshape>().shape());
  // Old files write a scalar's shape so.
  return build::reshape(call.input(0), shape == Shape{0} ? Shape() : shape);
}

Results transpose(Call& call) {
  const Expr x = call.input(0);
  return build::transpose(x, distinct_axes(call.integers(1), x.rank()));
}

Results concatenation(Call& call) {
  const auto& options = call.options<schema::Concatenation>();
  return call.activated(build::concatenate(call.all_inputs(), options.axis()),
                        options.activation());
}

Results unpack(Call& call) {
  const Expr x = call.input(0);
  const int axis = normalized_axis(call.options<schema::Unpack>().axis(), x.rank());
  check_length("its list of outputs", call.operation.outputs.size(), x.extent(axis));
  Results parts;
  for (int64_t i = 0; i < x.extent(axis); ++i) parts.push_back(item_at(x, axis, i));
  return parts;
}

Results split(Call& call) {
  const Expr x = call.input(1);
  const int64_t axis = call.integer(0);
  const int64_t count = std::ssize(call.operation.outputs);
  return split_by_sizes(x, axis, Shape(count, x.extent(axis) / count));
}

Results masked_slice(Call& call) {
  const auto& options = call.options<schema::StridedSlice>();
  const Shape begin = call.integers(1);
  Shape end = call.integers(2);
  check_length("end", end.size(), begin.size());
  if (options.end_is_offset()) std::ranges::transform(end, begin, end.begin(), std::plus());
  return strided_slice(call.input(0), begin, end, call.integers(3),
                       {options.begin_mask(), options.end_mask(), options.ellipsis_mask(),
                        options.new_axis_mask(), options.shrink_axis_mask()});
}

build::Padding padding_in(const Call& call) {
  const Shape amounts = call.integers(1);
  build::Padding padding;
  for (size_t i = 1; i < amounts.size(); i += 2) padding.emplace_back(amounts[i - 1], amounts[i]);
  return padding;
}

Results pad(Call& call) {
  return build::pad(call.input(0), padding_in(call), call.has_input(2) ? call.number(2) : 0);
}

Results mirror_pad(Call& call) {
  const bool symmetric = call.options<schema::MirrorPad>().is_symmetric();
  return build::pad(call.input(0), padding_in(call),
                    symmetric ? PadMode::symmetric : PadMode::reflect);
}

Results broadcast(Call& call) {
  const Shape shape = call.integers(1);
  element_count(shape);
  return build::broadcast_to(call.input(0), shape);
}

Results fill(Call& call) {
  const Shape shape = call.integers(0);
  element_count(shape);
  return build::broadcast_to(call.input(1), shape);
}

Results gather(Call& call) {
  const auto& options = call.options<schema::Gather>();
  const Expr indices = call.input(1);
  const int batch_axes = options.batch_axes() + (options.batch_axes() < 0 ? indices.rank() : 0);
  return build::take(call.input(0), indices, options.axis(), batch_axes);
}

Results top_k(Call& call) {
  const Expr indices = build::top_k_indices(call.input(0), call.integer(1), -1);
  return {build::take_along_axis(call.input(0), indices, -1), indices};
}

Results scatter(Call& call) {
  return build::scatter_nd(filled(call.graph, call.integers(2), 0), call.input(0), call.input(1),
                           BinaryOp::add);
}

/// The update moves back where it would reach past the end.
Results update_slice(Call& call) {
  const Expr x = call.input(0);
  const Expr update = call.input(1);
  const Shape begin = call.integers(2);
  check_length("the start", begin.size(), x.rank());
  build::Padding margins;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t room = x.extent(axis) - update.extent(axis);
    if (room < 0) fail("the update is larger than the array");
    const int64_t before = std::clamp<int64_t>(begin[axis], 0, room);
    margins.emplace_back(before, room - before);
  }
  return build::where(build::pad(filled(call.graph, update.shape(), 1), margins),
                      build::pad(update, margins), x);
}

Results one_hot(Call& call) {
  const int64_t axis = call.options<schema::OneHot>().axis();
  const Expr index = expand_dims(call.input(0), axis);
  const Expr position =
      build::along_axis(counting(call.graph, call.integer(1)), axis, index.rank());
  return build::where(build::binary(BinaryOp::equal, index, position), call.input(2),
                      call.input(3));
}

constexpr Operator kShapeOperators[] = {
    {"BROADCAST_ARGS",
     [](Call& call) -> Results {
       return whole_numbers(call.graph, broadcast_shapes(call.integers(0), call.integers(1)));
     }},
    {"BROADCAST_TO", broadcast, kMoves},
    {"CONCATENATION", concatenation, kMoves},
    {"DYNAMIC_UPDATE_SLICE", update_slice, kMoves},
    {"EMBEDDING_LOOKUP",
     [](Call& call) -> Results { return build::take(call.input(1), call.input(0), 0); }, kMoves},
    {"EXPAND_DIMS",
     [](Call& call) -> Results { return expand_dims(call.input(0), call.integer(1)); }, kMoves},
    {"FILL", fill, kMoves},
    {"GATHER", gather, kMoves},
    {"GATHER_ND",
     [](Call& call) -> Results { return build::gather_nd(call.input(0), call.input(1)); }, kMoves},
    {"MIRROR_PAD", mirror_pad, kMoves},
    {"ONE_HOT", one_hot},
    {"PACK",
     [](Call& call) -> Results {
       return stack(call.all_inputs(), call.options<schema::Pack>().axis());
     },
     kMoves},
    {"PAD", pad, kMoves},
    {"PADV2", pad, kMoves},
    {"RANGE",
     [](Call& call) -> Results {
       return stepped_range(call.graph, call.number(0), call.number(1), call.number(2),
                            call.output_info().is_integer());
     }},
    {"RANK",
     [](Call& call) -> Results {
       return filled(call.graph, {}, static_cast<float>(call.input(0).rank()));
     }},
    {"RESHAPE", reshape, kMoves},
    {"REVERSE_V2", [](Call& call) -> Results { return flipped(call.input(0), call.integers(1)); },
     kMoves},
    {"SCATTER_ND", scatter},
    {"SHAPE",
     [](Call& call) -> Results { return whole_numbers(call.graph, call.input(0).shape()); }},
    {"SLICE",
     [](Call& call) -> Results {
       return block_at(call.input(0), call.integers(1), call.integers(2));
     },
     kMoves},
    {"SPLIT", split, kMoves},
    {"SPLIT_V",
     [](Call& call) -> Results {
       return split_by_sizes(call.input(0), call.integer(2), call.integers(1));
     },
     kMoves},
    {"SQUEEZE",
     [](Call& call) -> Results {
       return squeezed(call.input(0), numbers_of(call.options<schema::Squeeze>().axes()));
     },
     kMoves},
    {"STRIDED_SLICE", masked_slice, kMoves},
    {"TILE", [](Call& call) -> Results { return tiled(call.input(0), call.integers(1)); }, kMoves},
    {"TOPK_V2", top_k, kMoves},
    {"TRANSPOSE", transpose, kMoves},
    {"UNPACK", unpack, kMoves},
    {"ZEROS_LIKE",
     [](Call& call) -> Results { return filled(call.graph, call.input(0).shape(), 0); }},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace cnnscope::tflite
