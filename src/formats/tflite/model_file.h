#pragma once

// No number is read from text, and without that FlatBuffers needs no library to link.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "formats/element_type.h"
#include "graph/quantization.h"
#include "model_generated.h"

namespace cnnscope::tflite {

// A flatbuffer leaves out a list or a string that is empty.

template <class Item>
const flatbuffers::Vector<Item>& or_empty(const flatbuffers::Vector<Item>* list) {
  static const flatbuffers::uoffset_t none[2] = {};
  return list ? *list : *reinterpret_cast<const flatbuffers::Vector<Item>*>(none);
}

template <class Item>
std::string_view bytes_of(const flatbuffers::Vector<Item>* list) {
  return {reinterpret_cast<const char*>(or_empty(list).Data()),
          or_empty(list).size() * sizeof(Item)};
}

inline Shape numbers_of(const flatbuffers::Vector<int32_t>* list) {
  return {or_empty(list).begin(), or_empty(list).end()};
}

/// What the file says of one tensor.
struct TensorInfo {
  std::string name;
  /// Only those of inputs and constants can be trusted. -1 is an open extent.
  Shape shape;
  ElementType type = ElementType::undefined;
  /// The first of its scales, if it has any.
  std::optional<IntegerCodes> codes = {};
  /// All of them.
  ConstantPtr scales = nullptr;
  bool is_variable = false;
  /// A constant's real values, decoded when first read.
  ConstantPtr values = nullptr;
  /// A dense constant's numbers as they are stored.
  ConstantPtr raw = nullptr;
  /// Why it cannot be read, or empty. It continues "a tensor ...".
  std::string_view problem = {};

  bool is_integer() const { return traits_of(type).integer; }
};

struct Operation {
  /// A builtin's name, such as CONV_2D, or a custom operator's own.
  std::string type;
  const schema::Operator* stored;
  /// Tensors' numbers, with -1 for an input that is left out.
  Shape inputs;
  Shape outputs;
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  Shape inputs;
  Shape outputs;
  std::vector<Operation> operations;
};

/// A verified file, in which every number of a tensor is in range.
struct ModelFile {
  /// Throws if the file is damaged or past a limit.
  explicit ModelFile(std::shared_ptr<const MappedFile> mapped);
  std::string_view buffer(uint32_t number) const;

  std::shared_ptr<const MappedFile> file;
  const schema::Model* stored;
  /// The first is the model, and the others are what its operators call.
  std::vector<Subgraph> subgraphs;
};

/// The tensor's type, quantisation and values.
TensorInfo read_tensor(const ModelFile& model, const schema::Tensor& stored);
/// The input's mean and deviation, the class names and Ultralytics' entries, for ModelInfo.
std::map<std::string, std::string> read_metadata(const ModelFile& model);

}  // namespace cnnscope::tflite
