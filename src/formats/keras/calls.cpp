#include "formats/keras/calls.h"

namespace cnnscope::keras {
namespace {

/// [layer, call, output], which Keras 2 follows with the call's keywords.
bool is_reference(const Json& value) {
  return value.at(0).is_string() && value.at(1).is_integer() && value.items.size() >= 3;
}

Reference reference_in(const Json& value) {
  if (!is_reference(value) || !value.at(2).is_integer() || value.at(1).number < 0 ||
      value.at(2).number < 0) {
    fail("the description is damaged: {} does not name a layer's output", value.brief());
  }
  return {value.at(0).text, static_cast<int64_t>(value.at(1).number),
          static_cast<int64_t>(value.at(2).number)};
}

Json with_tensors_numbered(const Json& value, WrittenCall& call, const Json** keywords = nullptr) {
  if (value["class_name"].text == "__keras_tensor__") {
    call.references.push_back(reference_in(value["config"]["keras_history"]));
    call.references.back().shape = declared_shape(value["config"]["shape"]);
    return Json::tensor(call.references.size() - 1);
  }
  if (is_reference(value)) {
    if (keywords) *keywords = &value.at(3);
    if (value.at(0).text == "_CONSTANT_VALUE") return value.at(2);
    call.references.push_back(reference_in(value));
    return Json::tensor(call.references.size() - 1);
  }
  Json copy{value.kind, value.number,          value.text, std::vector<Json>(value.items.size()),
            value.keys, value.written_as_float};
  for (const Json* item : value.ordered_items()) {
    copy.items[item - value.items.data()] = with_tensors_numbered(*item, call, keywords);
  }
  return copy;
}

/// One attribute of a TensorFlow NodeDef, as protobuf writes it in JSON.
Json attribute_value(const Json& attribute) {
  constexpr std::pair<std::string_view, std::string_view> kBase64[] = {
      {"TkhXQw==", "NHWC"},
      {"TkNIVw==", "NCHW"},
      {"UkVGTEVDVA==", "REFLECT"},
      {"U1lNTUVUUklD", "SYMMETRIC"},
  };
  const auto whole = [](const Json& digits) {
    return digits.is_string() ? Json::of(std::strtod(digits.text.c_str(), nullptr)) : digits;
  };
  if (attribute.has("i")) return whole(attribute["i"]);
  if (attribute["type"].text.starts_with("DT_")) return Json::of(attribute["type"].text.substr(3));
  if (attribute.has("list")) {
    Json list = Json::array({});
    for (const Json& item : attribute["list"]["i"].items) list.items.push_back(whole(item));
    return list;
  }
  for (const auto& [encoded, text] : kBase64) {
    if (attribute["s"].text == encoded) return Json::of(std::string(text));
  }
  return attribute.items.size() == 1 ? attribute.items[0] : attribute;
}

/// A TensorFlowOpLayer's operands are its inputs, with constants put in at stated places.
void add_node_def(const Json& config, WrittenCall& call) {
  const Json& constants = config["constants"];
  std::vector<Json> operands;
  size_t tensors = 0;
  while (true) {
    const std::string place = std::to_string(operands.size());
    if (!constants.has(place) && tensors == call.references.size()) break;
    operands.push_back(constants.has(place) ? constants[place] : Json::tensor(tensors++));
  }
  const std::string& op = config["node_def"]["op"].text;
  if (is_one_of(op, "ConcatV2 Pack AddN") && !operands.empty()) {
    if (op == "ConcatV2") {
      call.keywords.add("axis", operands.back());
      operands.pop_back();
    }
    operands = {Json::array(std::move(operands))};
  }
  call.positional = std::move(operands);
  const Json& attributes = config["node_def"]["attr"];
  for (size_t i = 0; i < attributes.keys.size(); ++i) {
    const std::string& key = attributes.keys[i];
    const bool names_type = attributes.items[i].has("type") && key != "DstT";
    if (names_type || key == "N" || key.starts_with('_')) continue;
    call.keywords.add(key, attribute_value(attributes.items[i]));
  }
}

}  // namespace

WrittenCall read_call(const Json& node) {
  WrittenCall call;
  const Json* keywords = &node["kwargs"];
  if (node.has("args")) {
    for (const Json& item : node["args"].items) {
      call.positional.push_back(with_tensors_numbered(item, call));
    }
  } else {
    call.positional.push_back(with_tensors_numbered(node, call, &keywords));
  }
  if (keywords->is_object()) call.keywords = with_tensors_numbered(*keywords, call);
  if (!call.keywords.is_object()) fail("the description is damaged: a call has no keywords");
  return call;
}

std::vector<Reference> read_references(const Json& structure) {
  WrittenCall call;
  with_tensors_numbered(structure, call);
  return std::move(call.references);
}

std::string operation_name(const Json& serialized, const Dialect& dialect) {
  const std::string& type = serialized["class_name"].text;
  const Json& config = serialized["config"];
  if (!is_keras_own(serialized)) return "";
  if (type == "TFOpLambda" || type == "SlicingOpLambda") return "tf." + config["function"].text;
  if (type == "TensorFlowOpLayer") return "raw." + config["node_def"]["op"].text;
  if (dialect.major < 3) return "";
  // Add and others are both layers and operations. An .h5 file names no modules, but every such
  // layer has the setting "trainable".
  const std::string& module = serialized["module"].text;
  const bool is_operation =
      module.empty() ? !config.has("trainable") && find_operation(type) != nullptr
                     : module.find(".ops") != module.npos || module.ends_with(".activations");
  return is_operation ? type : "";
}

void add_operation_settings(const Json& serialized, WrittenCall& call) {
  const Json& config = serialized["config"];
  if (config.has("node_def")) return add_node_def(config, call);
  if (config.has("function")) return;
  for (size_t i = 0; i < config.keys.size(); ++i)
    call.keywords.add(config.keys[i], config.items[i]);
}

}  // namespace cnnscope::keras
