#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "formats/onnx/stored_tensor.h"

// The parts of onnx.proto that inference needs. All text points into the mapped file.
namespace cnnscope::onnx {

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;
using Floats = std::vector<float>;
using Names = std::vector<std::string_view>;

struct Attribute {
  std::string_view name;
  /// Inside a function: the caller's attribute that supplies the value.
  std::string_view reference;
  /// Empty for a kind that no supported operator takes.
  std::variant<std::monostate, float, int64_t, std::string_view, Floats, Integers, Names,
               StoredTensor, Subgraph>
      value;
};
using Attributes = std::vector<Attribute>;

const Attribute* find_attribute(const Attributes& attributes, std::string_view name);

struct NodeProto {
  std::string_view name;
  /// Empty for ONNX's own operators.
  std::string_view domain;
  std::string_view type;
  std::string_view overload;
  /// An optional input or output that is left out has an empty name.
  Names inputs;
  Names outputs;
  Attributes attributes;
  /// The modules around it, as torch.export writes them: "['', 'layer1', 'layer1.0', 'relu']".
  std::string_view scopes = {};
};

/// The path of the PyTorch module that the node is from, or empty.
std::string module_of(const NodeProto& node);

/// The first that is not left out; empty where all are.
std::string_view first_output(const NodeProto& node);

struct ValueInfo {
  std::string_view name;
  /// Undefined for anything but a tensor.
  ElementType type = ElementType::undefined;
  bool has_shape = false;
  /// -1 is an open extent.
  Shape shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<StoredTensor> initializers;
  /// Without the initializers, which old exports list here too.
  std::vector<ValueInfo> inputs;
  Names outputs;
};

struct FunctionProto {
  GraphProto body;
  Attributes defaults;
  /// 0 where the function leaves it to the model.
  int64_t opset = 0;
};

/// A function's domain, name and overload.
using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

struct ModelProto {
  std::shared_ptr<const MappedFile> file;
  std::string_view producer;
  /// The version of ONNX's own operators.
  int64_t opset = 0;
  GraphProto graph;
  std::map<FunctionKey, FunctionProto> functions;
  std::map<std::string, std::string> metadata;
  /// This one, and those of its external data.
  std::vector<std::filesystem::path> files;
};

ModelProto parse_model(const std::filesystem::path& path,
                       const std::shared_ptr<const MappedFile>& file);

}  // namespace cnnscope::onnx
