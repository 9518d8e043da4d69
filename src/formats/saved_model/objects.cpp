#include "formats/saved_model/objects.h"

#include <map>

#include "core/input_limits.h"
#include "formats/protobuf.h"

namespace cnnscope::saved_model {
namespace {

constexpr std::string_view kWhole = "the SavedModel";

using Metadata = std::map<size_t, std::string_view>;

void note_metadata(Metadata& metadata, size_t number, std::string_view text) {
  if (number >= limits::kGraphNodes)
    fail("it is past the limit of {} objects", limits::kGraphNodes);
  if (!text.empty()) metadata[number] = text;
}

/// From keras_metadata.pb, which TensorFlow writes from 2.5 on.
Metadata separate_metadata(std::string_view file) {
  Metadata metadata;
  for_each_field(file, 1, [&](std::string_view node) {
    note_metadata(metadata, integer_of(node, 2), field_of(node, 5).value_or(""));
  });
  return metadata;
}

/// From SavedModel.meta_graphs[0].object_graph_def.nodes[].user_object.
Metadata inline_metadata(std::string_view file) {
  Metadata metadata;
  size_t number = 0;
  for_each_field(field_of(field_of(file, 2).value_or(""), 7).value_or(""), 1, [&](auto node) {
    note_metadata(metadata, number++, field_of(field_of(node, 4).value_or(""), 3).value_or(""));
  });
  return metadata;
}

}  // namespace

std::optional<Objects> Objects::read(const std::shared_ptr<const MappedFile>& graph,
                                     const FileFinder& find) {
  return reading_protobuf(kWhole, [&]() -> std::optional<Objects> {
    const std::shared_ptr<const MappedFile> separate = find("keras_metadata.pb");
    const Metadata metadata =
        separate ? separate_metadata(separate->text()) : inline_metadata(graph->text());
    if (!metadata.contains(0)) return {};
    Objects objects(separate ? separate : graph, find);
    for (const auto& [number, text] : metadata) {
      if (number < objects.objects_.size()) objects.objects_[number].metadata = text;
    }
    return objects;
  });
}

// The checkpoint's own TrackableObjectGraph numbers the objects as the model's does.
Objects::Objects(std::shared_ptr<const MappedFile> described_in, const FileFinder& find)
    : described_in_(std::move(described_in)), bundle_(find, "variables/variables") {
  const std::string_view graph = bundle_.text("_CHECKPOINTABLE_OBJECT_GRAPH");
  size_t count = 0;
  for_each_field(graph, 1, [&](std::string_view) { ++count; });
  if (count > limits::kGraphNodes || graph.size() > limits::kConfigBytes) {
    fail("it is past the limit of {} objects, or {} bytes to list them", limits::kGraphNodes,
         limits::kConfigBytes);
  }
  for_each_field(graph, 1, [&](std::string_view node) {
    Object& object = objects_.emplace_back();
    for_each_field(node, 1, [&](std::string_view child) {
      const size_t number = integer_of(child, 1);
      if (number < count) object.children.emplace_back(field_of(child, 2).value_or(""), number);
    });
    for_each_field(node, 2, [&](std::string_view attribute) {
      if (field_of(attribute, 1) != "VARIABLE_VALUE") return;
      object.variable_name = field_of(attribute, 2).value_or("");
      object.key = field_of(attribute, 3).value_or("");
    });
  });
  if (objects_.empty()) objects_.emplace_back();
}

std::optional<size_t> Objects::child(size_t parent, std::string_view name) const {
  for (const auto& [attribute, number] : objects_[parent].children) {
    if (attribute == name) return number;
  }
  return {};
}

ConstantPtr Objects::values(size_t variable) {
  const std::string_view key = objects_[variable].key;
  return key.empty() ? nullptr : reading_protobuf(kWhole, [&] { return bundle_.tensor(key); });
}

}  // namespace cnnscope::saved_model
