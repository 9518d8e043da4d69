#pragma once

#include <set>
#include <span>
#include <string>

#include "formats/layer_list.h"
#include "formats/onnx/scope.h"
#include "graph/model_source.h"

namespace cnnscope::onnx {

/// Puts a user's stand-ins in the place of nodes.
class Replacements {
 public:
  Replacements(const StandIns& stand_ins, Graph& graph, LayerList& layers)
      : stand_ins_(stand_ins), graph_(graph), layers_(layers) {}

  /// Defines those of the node's outputs that have a stand-in, unless an input is blocked.
  void run(const NodeProto& node, std::span<const Value* const> inputs, bool is_blocked,
           Scope& scope);
  /// Whether `run` has defined this output, or all of them.
  bool gave(std::string_view output, const Scope& scope) const;
  bool gave_all(const NodeProto& node, const Scope& scope) const;
  /// Throws UsageError for a stand-in that matched nothing.
  void check_all_found() const {
    check_stand_ins_used(stand_ins_, replaced_, graph_, "layer or node");
  }

 private:
  const StandIns& stand_ins_;
  Graph& graph_;
  LayerList& layers_;
  std::set<std::string> replaced_;
};

}  // namespace cnnscope::onnx
