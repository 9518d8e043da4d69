#include "formats/onnx/model_proto.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/input_limits.h"
#include "formats/protobuf.h"
#include "graph/dependency_order.h"

namespace cnnscope::onnx {
namespace {

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// Reads an OperatorSetIdProto into `opset`, if it is for ONNX's own operators.
void read_opset(std::string_view message, int64_t& opset) {
  if (plain_domain(field_of(message, 1).value_or("")).empty()) opset = integer_of(message, 2);
}

ValueInfo read_value_info(std::string_view message) {
  ValueInfo info{.name = field_of(message, 1).value_or("")};
  const std::string_view tensor = field_of(field_of(message, 2).value_or(""), 1).value_or("");
  info.type = static_cast<ElementType>(integer_of(tensor, 1));
  const std::optional<std::string_view> shape = field_of(tensor, 2);
  info.has_shape = shape.has_value();
  for (Fields axes(shape.value_or("")); axes.next(1, protozero::pbf_wire_type::length_delimited);) {
    // Exporters write an open extent as a name, as nothing, as -1 or as 0.
    const int64_t extent = integer_of(axes.get_text(), 1);
    info.shape.push_back(extent > 0 ? extent : -1);
    if (info.shape.size() > limits::kRank) {
      fail("input '{}' is past the limit of {} axes", info.name, limits::kRank);
    }
  }
  return info;
}

/// The tensors that a node reads, with those that its branches do.
void collect_reads(const NodeProto& node, Names& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    const Subgraph* branch = std::get_if<Subgraph>(&attribute.value);
    if (!branch) continue;
    for (const NodeProto& inner : (*branch)->nodes) collect_reads(inner, names);
    names.insert(names.end(), (*branch)->outputs.begin(), (*branch)->outputs.end());
  }
}

/// The standard asks for this order, but runtimes do not, and some converters append their nodes.
void sort_nodes(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const std::string_view output : nodes[i].outputs) producers.emplace(output, i);
  }
  producers.erase("");
  std::vector<std::vector<int>> sources(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    Names names;
    collect_reads(nodes[i], names);
    for (const std::string_view name : names) {
      const auto found = producers.find(name);
      if (found != producers.end()) sources[i].push_back(found->second);
    }
  }
  const std::vector<int> order = dependency_order(sources);
  if (order.size() < nodes.size()) return;  // lowering names the tensor that closes the loop
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  for (const int i : order) sorted.push_back(std::move(nodes[i]));
  nodes = std::move(sorted);
}

class ModelParser {
 public:
  ModelParser(const std::filesystem::path& path, const std::shared_ptr<const MappedFile>& file)
      : tensors_(path, file), file_(file) {}

  ModelProto read_model() {
    ModelProto model{.file = file_};
    for (Fields fields(file_->text()); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(2):
          model.producer = fields.get_text();
          break;
        case bytes_field(7):
          model.graph = read_graph(fields.get_text(), 0);
          break;
        case bytes_field(8):
          read_opset(fields.get_text(), model.opset);
          break;
        case bytes_field(14):
          model.metadata.emplace(read_entry(counted(fields)));
          break;
        case bytes_field(25):
          model.functions.insert(read_function(counted(fields)));
          break;
        default:
          fields.skip();
      }
    }
    if (model.graph.outputs.empty() || model.opset <= 0) {
      fail("the ONNX file has no {}, so it is damaged or cut short. Export or download it again",
           model.graph.outputs.empty() ? "graph outputs" : "opset version");
    }
    model.files = tensors_.files();
    return model;
  }

 private:
  /// The next message, which will take memory and so counts towards the limit.
  std::string_view counted(Fields& fields) {
    if (++entries_ > limits::kGraphNodes) {
      fail("the graph is past the limit of {} nodes, attributes and tensors", limits::kGraphNodes);
    }
    return fields.get_text();
  }

  Attribute read_attribute(std::string_view message, int depth) {
    Attribute attribute;
    int kind = 0;
    Floats floats;
    Integers integers;
    Names texts;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(1):
          attribute.name = fields.get_text();
          break;
        case fixed32_field(2):
          attribute.value = fields.get_float();
          break;
        case varint_field(3):
          attribute.value = fields.get_int64();
          break;
        case bytes_field(4):
          attribute.value = fields.get_text();
          break;
        case bytes_field(5):
          attribute.value = tensors_.read(fields.get_text());
          break;
        case bytes_field(6):
          attribute.value = std::make_shared<GraphProto>(read_graph(fields.get_text(), depth + 1));
          break;
        case fixed32_field(7):
          floats.push_back(fields.get_float());
          break;
        case bytes_field(7):
          for (const float value : fields.get_packed_float()) floats.push_back(value);
          break;
        case varint_field(8):
        case bytes_field(8):
          fields.get_integers([&](int64_t value) { integers.push_back(value); });
          break;
        case bytes_field(9):
          texts.push_back(counted(fields));
          break;
        case varint_field(20):
          kind = fields.get_enum();
          break;
        case bytes_field(21):
          attribute.reference = fields.get_text();
          break;
        default:
          fields.skip();
      }
    }
    // Zeros and empty lists may show only in the declared kind.
    const bool unset = attribute.value.index() == 0;
    if (kind == 1 && unset) attribute.value = 0.0F;
    if (kind == 2 && unset) attribute.value = int64_t{0};
    if (kind == 3 && unset) attribute.value = std::string_view();
    if (kind == 6 || !floats.empty()) attribute.value = std::move(floats);
    if (kind == 7 || !integers.empty()) attribute.value = std::move(integers);
    if (kind == 8 || !texts.empty()) attribute.value = std::move(texts);
    return attribute;
  }

  NodeProto read_node(std::string_view message, int depth) {
    NodeProto node;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(1):
          node.inputs.push_back(fields.get_text());
          break;
        case bytes_field(2):
          node.outputs.push_back(fields.get_text());
          break;
        case bytes_field(3):
          node.name = fields.get_text();
          break;
        case bytes_field(4):
          node.type = fields.get_text();
          break;
        case bytes_field(5):
          node.attributes.push_back(read_attribute(counted(fields), depth));
          break;
        case bytes_field(7):
          node.domain = plain_domain(fields.get_text());
          break;
        case bytes_field(9):
          if (const auto entry = read_entry(fields.get_text());
              entry.first == "pkg.torch.onnx.name_scopes")
            node.scopes = entry.second;
          break;
        case bytes_field(8):
          node.overload = fields.get_text();
          break;
        default:
          fields.skip();
      }
    }
    return node;
  }

  GraphProto read_graph(std::string_view message, int depth) {
    if (depth > limits::kModelNesting) {
      fail("graphs are nested past the limit of {} levels", limits::kModelNesting);
    }
    GraphProto graph;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(1):
          graph.nodes.push_back(read_node(counted(fields), depth));
          break;
        case bytes_field(5):
          graph.initializers.push_back(tensors_.read(counted(fields)));
          break;
        case bytes_field(11):
          graph.inputs.push_back(read_value_info(counted(fields)));
          break;
        case bytes_field(12):
          graph.outputs.push_back(field_of(counted(fields), 1).value_or(""));
          break;
        case bytes_field(15):  // A sparse tensor: named, so that only what reads it is skipped.
          graph.initializers.push_back(
              {.name = field_of(field_of(counted(fields), 1).value_or(""), 8).value_or("")});
          break;
        default:
          fields.skip();
      }
    }
    sort_nodes(graph.nodes);
    std::unordered_set<std::string_view> stored;
    for (const StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
    std::erase_if(graph.inputs,
                  [&](const ValueInfo& input) { return stored.contains(input.name); });
    return graph;
  }

  std::pair<FunctionKey, FunctionProto> read_function(std::string_view message) {
    FunctionProto function;
    for (Fields fields(message); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(4):
          function.body.inputs.push_back({.name = counted(fields)});
          break;
        case bytes_field(5):
          function.body.outputs.push_back(counted(fields));
          break;
        case bytes_field(7):
          function.body.nodes.push_back(read_node(counted(fields), 0));
          break;
        case bytes_field(9):
          read_opset(fields.get_text(), function.opset);
          break;
        case bytes_field(11):
          function.defaults.push_back(read_attribute(counted(fields), 0));
          break;
        default:
          fields.skip();
      }
    }
    sort_nodes(function.body.nodes);
    const auto text = [&](uint32_t number) { return field_of(message, number).value_or(""); };
    return {FunctionKey{plain_domain(text(10)), text(1), text(13)}, std::move(function)};
  }

  TensorReader tensors_;
  std::shared_ptr<const MappedFile> file_;
  int entries_ = 0;
};

}  // namespace

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string_view first_output(const NodeProto& node) {
  const auto found = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  return found == node.outputs.end() ? "" : *found;
}

ModelProto parse_model(const std::filesystem::path& path,
                       const std::shared_ptr<const MappedFile>& file) {
  return reading_protobuf("the ONNX file", [&] { return ModelParser(path, file).read_model(); });
}

}  // namespace cnnscope::onnx
