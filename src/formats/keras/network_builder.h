#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "formats/keras/calls.h"
#include "formats/keras/network.h"

namespace cnnscope::keras {

/// Collects one model's layers and calls, while network.cpp finds how they are joined.
class NetworkBuilder {
 public:
  /// `depth` is the number of models around this one.
  NetworkBuilder(const Dialect& dialect, int depth) : dialect(dialect), depth_(depth) {}

  /// Returns its place among the layers. A name that is already there is the same layer.
  int add_layer(const Json& serialized);
  /// Returns its place among the steps.
  int add_step(int layer, WrittenCall call, std::vector<Source> sources);
  /// For a Sequential model, whose input has no entry of its own.
  Source add_input(InputSpec spec, IntegerType type);
  int layer_named(const std::string& name) const;
  /// Fills Network::order. Throws if the steps form a loop.
  void put_in_order();

  const Dialect& dialect;
  Network network;
  /// Each layer's steps.
  std::vector<std::vector<int>> calls;

 private:
  void understand(const Json& serialized, LayerEntry& entry) const;

  int depth_;
  std::unordered_map<std::string, int> by_name_;
};

bool is_model(const Json& serialized);
Network read_model(const Json& model, const Dialect& dialect, int depth);

}  // namespace cnnscope::keras
