// Stored tensors, as the real and dense values that they stand for.
#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/tflite/model_file.h"

namespace cnnscope::tflite {
namespace {

ElementType element_type(uint8_t code) {
  using enum ElementType;
  constexpr ElementType kByCode[] = {float32,  float16,   int32,     uint8,  int64,   undefined,
                                     boolean,  int16,     undefined, int8,   float64, undefined,
                                     uint64,   undefined, undefined, uint32, uint16,  int4,
                                     bfloat16, int2,      uint4};
  return code < std::size(kByCode) ? kByCode[code] : undefined;
}

[[noreturn]] void fail_as_bad_sparsity() {
  fail<ModelError>("a sparse tensor's indices are damaged. Convert the model again");
}

int64_t index_at(schema::Indices type, const void* list, int64_t i) {
  const auto at = [&](const auto* table) -> int64_t {
    if (!table || i < 0 || i >= or_empty(table->values()).size()) fail_as_bad_sparsity();
    return table->values()->Get(i);
  };
  if (type == schema::Indices::Int32s) return at(static_cast<const schema::Int32s*>(list));
  if (type == schema::Indices::Uint16s) return at(static_cast<const schema::Uint16s*>(list));
  return at(static_cast<const schema::Uint8s*>(type == schema::Indices::Uint8s ? list : nullptr));
}

/// A sparse tensor is a tree with a level for each axis, and then one for each axis of its blocks.
/// A level holds all positions or lists some, and the leaves are the stored values in order.
class SparseTree {
 public:
  SparseTree(const schema::Sparsity& sparsity, const Shape& shape)
      : levels_(or_empty(sparsity.levels())), shape_(shape) {
    if (levels_.size() > 2 * shape.size()) fail_as_bad_sparsity();
    const Shape order = numbers_of(sparsity.traversal_order());
    const Shape blocked = numbers_of(sparsity.block_map());
    const Axes all = identity_order(static_cast<int>(levels_.size()));
    if (all.size() != shape.size() + blocked.size() || !std::ranges::is_permutation(order, all)) {
      fail_as_bad_sparsity();
    }
    Shape extents = shape;
    Shape strides = strides_of(shape);
    for (const int64_t axis : blocked) {
      const auto level = std::ranges::find(order, std::ssize(extents)) - order.begin();
      const int64_t size = levels_[level]->dense_size();
      if (axis < 0 || axis >= rank_of(shape) || size < 1 || extents[axis] % size != 0) {
        fail_as_bad_sparsity();
      }
      extents.push_back(size);
      strides.push_back(strides[axis]);
      extents[axis] /= size;
      strides[axis] *= size;
    }
    extents_ = permuted(extents, Axes(order.begin(), order.end()));
    strides_ = permuted(strides, Axes(order.begin(), order.end()));
  }

  Tensor dense(const Tensor& leaves) const {
    Tensor values = Tensor::filled(shape_, 0);
    if (values.size() > 0) place(0, 0, values.data(), leaves.values());
    return values;
  }

 private:
  void place(size_t depth, int64_t node, float* to, std::span<const float> leaves) const {
    if (depth == levels_.size()) {
      if (node >= std::ssize(leaves)) fail_as_bad_sparsity();
      *to = leaves[node];
      return;
    }
    const schema::Level& level = *levels_[depth];
    const int64_t extent = extents_[depth];
    const auto start = [&](int64_t i) {
      return level.is_sparse() ? index_at(level.segments_type(), level.segments(), i) : i * extent;
    };
    const int64_t first = start(node);
    const int64_t end = start(node + 1);
    if (end - first > extent) fail_as_bad_sparsity();
    for (int64_t i = first; i < end; ++i) {
      const int64_t at =
          level.is_sparse() ? index_at(level.indices_type(), level.indices(), i) : i - first;
      if (at < 0 || at >= extent) fail_as_bad_sparsity();
      place(depth + 1, i, to + at * strides_[depth], leaves);
    }
  }

  const flatbuffers::Vector<flatbuffers::Offset<schema::Level>>& levels_;
  Shape shape_;
  Shape extents_;
  Shape strides_;
};

/// Zero points are often misaligned.
IntegerCodes codes_at(const schema::Quantization& quantization, int64_t i) {
  IntegerCodes codes{quantization.scale()->Get(i)};
  const std::string_view zeros = bytes_of(quantization.zero_point());
  const size_t offset = std::min<size_t>(i * 8, zeros.size() - 8);
  if (!zeros.empty()) decode_elements(ElementType::int64, &zeros[offset], {&codes.zero, 1});
  return codes;
}

/// How many values in a row have one scale.
int64_t run_length(const schema::Quantization& quantization, const Shape& shape) {
  const int64_t scales = quantization.scale()->size();
  if (scales == 1) return element_count(shape);
  // A bias may state its kernel's axis.
  const int axis = shape.size() == 1 ? 0 : quantization.axis();
  if (axis < 0 || axis >= rank_of(shape) || shape[axis] != scales) {
    fail("a tensor of shape {} has {} scales for axis {}", to_string(shape), scales, axis);
  }
  return element_count(shape, axis + 1, rank_of(shape));
}

void dequantize(std::span<float> values, const schema::Quantization& quantization, int64_t run) {
  std::vector<IntegerCodes> channels(quantization.scale()->size());
  for (int64_t i = 0; i < std::ssize(channels); ++i) channels[i] = codes_at(quantization, i);
  for (auto value = values.begin(); value != values.end();) {
    for (const IntegerCodes codes : channels) {
      value = std::transform(value, value + run, value,
                             [=](float code) { return codes.decoded(code); });
    }
  }
}

ConstantPtr real_values(const TensorInfo& tensor, const schema::Tensor& stored,
                        std::string_view bytes, const std::shared_ptr<const MappedFile>& file) {
  if (!tensor.codes && !stored.sparsity()) return tensor.raw;
  std::optional<SparseTree> tree;
  Shape held = tensor.shape;
  if (stored.sparsity()) {
    if (element_count(held) > limits::kUnpackedBytes / 4) {
      fail("a sparse tensor is past the limit of {} GB", limits::kUnpackedBytes >> 30);
    }
    tree.emplace(*stored.sparsity(), tensor.shape);
    held = {std::ssize(bytes) * 8 / traits_of(tensor.type).bits};
  }
  const schema::Quantization* quantization = tensor.codes ? stored.quantization() : nullptr;
  const int64_t run = quantization ? run_length(*quantization, tensor.shape) : 0;
  return Constant::lazy(tensor.shape, [=, type = tensor.type, owner = file] {
    Tensor values(held);
    decode_elements(type, bytes.data(), values.values());
    if (tree) values = tree->dense(values);
    if (quantization) dequantize(values.values(), *quantization, run);
    return values;
  });
}

}  // namespace

TensorInfo read_tensor(const ModelFile& model, const schema::Tensor& stored) {
  if (or_empty(stored.shape()).size() > limits::kRank) {
    fail("a tensor is past the limit of {} axes", limits::kRank);
  }
  TensorInfo tensor{std::string(bytes_of(stored.name())), numbers_of(stored.shape()),
                    element_type(stored.type())};
  tensor.is_variable = stored.is_variable();
  // Floats may carry the scale that they would have had, and plain integers a scale of 0.
  const schema::Quantization* quantization = tensor.is_integer() ? stored.quantization() : nullptr;
  const size_t scales = quantization ? or_empty(quantization->scale()).size() : 0;
  if (scales > 1 || (scales == 1 && quantization->scale()->Get(0) != 0)) {
    tensor.codes = codes_at(*quantization, 0);
    tensor.scales = stored_constant(ElementType::float32, {static_cast<int64_t>(scales)},
                                    bytes_of(quantization->scale()), model.file);
  }
  const std::string_view bytes = model.buffer(stored.buffer());
  const bool is_computed = bytes.empty() && !stored.sparsity();
  if (tensor.type == ElementType::undefined) {
    tensor.problem = "of text, complex numbers or another such type";
  } else if (stored.external_buffer() != 0) {
    tensor.problem = "that is kept in another file";
  } else if (quantization && quantization->details_type() != 0) {
    tensor.problem = "that is quantised in blocks or in a custom way";
  } else if (is_computed && tensor.codes && (scales > 1 || !(tensor.codes->scale > 0))) {
    tensor.problem = "that is computed, and has not one positive scale";
  } else if (!is_computed) {
    within(fmt::format("tensor '{}'", tensor.name), [&] {
      if (!stored.sparsity())
        tensor.raw = stored_constant(tensor.type, tensor.shape, bytes, model.file);
      tensor.values = real_values(tensor, stored, bytes, model.file);
    });
  } else if (stored.is_variable() || std::ranges::count(tensor.shape, 0) > 0) {
    tensor.values =
        Constant::lazy(tensor.shape, [shape = tensor.shape] { return Tensor::filled(shape, 0); });
  }
  if (is_computed && or_empty(stored.shape_signature()).size() == tensor.shape.size()) {
    tensor.shape = numbers_of(stored.shape_signature());
  }
  return tensor;
}

}  // namespace cnnscope::tflite
