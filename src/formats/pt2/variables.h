#pragma once

#include <string>
#include <vector>

#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {

/// The values of a program's variables as it runs. PyTorch's graphs write in place, also through
/// views, where a Graph never changes a value. So a write makes a new value of the tensor that owns
/// the memory, and its other views are made again from that when they are next read.
class Variables {
 public:
  Variables(Graph& graph, const Program& program)
      : graph_(graph), program_(program), slots_(program.variables.size()) {}

  /// A call whose arguments are read from here.
  Call call(const Node& node);
  const Value& read(int variable);
  /// Defines a node's output, which may be a view of its "self" or take the place of its values.
  void define(const Node& node, size_t output, Memory memory, Value value);
  void define(int variable, Value value) { slot(variable).value = std::move(value); }

  /// The layer that keeps a variable from being computed, or an empty name.
  const std::string& blocked_by(int variable);
  /// Blocks a node's outputs, and whatever it may write to.
  void block(const Node& node, Memory memory, const std::string& layer);

 private:
  struct Slot {
    Value value;
    /// For the result of a write: the variable that was written to.
    int same_as = -1;
    /// For a view: the node that made it from its "self", and which of its outputs it is.
    const Node* maker = nullptr;
    size_t output = 0;
    int owner = -1;
    int depth = 0;
    /// The writes to its memory: all for an owner, and for a view those that its value has seen.
    int writes = 0;
    std::string blocked_by;
  };

  int home(int variable) const {
    return slots_[variable].same_as < 0 ? variable : slots_[variable].same_as;
  }
  Slot& slot(int variable) { return slots_[home(variable)]; }
  Slot& owner(int variable) {
    return slot(variable).maker ? slots_[slot(variable).owner] : slot(variable);
  }
  /// Notes whose memory an output has.
  void place(const Node& node, size_t output, Memory memory);
  void write(int variable, Value value);

  Graph& graph_;
  const Program& program_;
  std::vector<Slot> slots_;
};

}  // namespace cnnscope::pt2
