#pragma once

#include <string>
#include <vector>

#include "formats/keras/tables.h"

// The ways in which Keras's versions write one call of a layer.
namespace cnnscope::keras {

/// A tensor, named by the layer that made it.
struct Reference {
  std::string layer;
  int64_t call = 0;
  int64_t output = 0;
  /// Keras 3 records it.
  Shape shape;
};

/// A call's arguments, with each tensor numbered as in `references`.
struct WrittenCall {
  std::vector<Json> positional;
  Json keywords = Json::object();
  std::vector<Reference> references;
};

/// Reads one of a layer's "inbound_nodes".
WrittenCall read_call(const Json& node);
/// Reads "input_layers" or "output_layers", in the order in which Keras flattens them.
std::vector<Reference> read_references(const Json& structure);

/// The name in the table of operations for an entry that is not a true layer, or else nothing.
std::string operation_name(const Json& serialized, const Dialect& dialect);
/// Adds the arguments that an operation keeps among its settings.
void add_operation_settings(const Json& serialized, WrittenCall& call);

}  // namespace cnnscope::keras
