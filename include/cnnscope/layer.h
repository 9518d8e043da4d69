#pragma once

#include <memory>
#include <string>

#include "cnnscope/tensor.h"

namespace cnnscope {

class Positions;

/// What one layer computed.
struct LayerValues {
  std::string name;
  /// The Keras class or the ONNX operator.
  std::string type;
  /// Its place among all of the model's layers.
  int index = 0;
  /// The values as they lie in memory. The model's axis i is axis order[i] of this tensor.
  Tensor stored;
  Axes order;
  /// The model's axis that holds channels; -1 only for a value with no axes.
  int channel_axis = -1;
  /// The path of its module, such as "layer4.1.conv2", where the file has one.
  std::string module = {};
  /// Tells where in the input its values lie, which is how a sheet folds tokens into their grid.
  std::shared_ptr<const Positions> positions = {};

  /// In the model's own axis order, with the batch axis.
  Shape shape() const;
  /// The values in the model's own axis order. Copies only where `stored` has another.
  Tensor values() const;
  /// The values as float32 with the channel axis last. Copies only where `stored` is not that.
  Tensor channels_last() const;
};

}  // namespace cnnscope
