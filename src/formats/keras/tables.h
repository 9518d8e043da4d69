#pragma once

#include <span>
#include <string>
#include <string_view>

#include "formats/keras/layer.h"

namespace cnnscope::keras {

/// Layer classes that one function reads.
struct LayerRow {
  /// Separated by spaces.
  std::string_view names;
  /// The constructor's parameters, as bind_arguments takes them.
  std::string_view parameters;
  Forward (*read)(Setup& layer);
};

/// A function of tensors, which has no weights.
struct OperationRow {
  /// Separated by spaces. `relu` is an activation, `Relu` a keras.ops node, `tf.nn.relu` a
  /// TFOpLambda and `raw.Relu` a TensorFlowOpLayer.
  std::string_view names;
  std::string_view parameters;
  Expr (*apply)(const Expr& x, Call& call);
};

template <UnaryOp op>
Expr plain_function(const Expr& x, Call& /*call*/) {
  return build::unary(x, {op});
}

std::span<const LayerRow> convolution_layers();
std::span<const LayerRow> pooling_layers();
std::span<const LayerRow> dense_layers();
std::span<const LayerRow> recurrent_layers();
std::span<const LayerRow> normalization_layers();
std::span<const LayerRow> activation_layers();
std::span<const LayerRow> reshaping_layers();
std::span<const LayerRow> merging_layers();
std::span<const LayerRow> preprocessing_layers();
std::span<const LayerRow> optimization_layers();
std::span<const LayerRow> lambda_layers();
/// Not in Keras, and so only for a SPEC: in a file, such a name is someone's own class.
std::span<const LayerRow> unpooling_layers();

std::span<const OperationRow> activation_operations();
std::span<const OperationRow> math_operations();
std::span<const OperationRow> array_operations();
std::span<const OperationRow> indexing_operations();
std::span<const OperationRow> image_operations();

/// Each gives null for a name that is not in the tables.
const LayerRow* find_layer(std::string_view name);
const OperationRow* find_operation(std::string_view name);
const OperationRow* find_activation(std::string_view name, const Dialect& dialect);

/// Conv2D for Convolution2D, MaxPooling2D for MaxPool2D and so on.
std::string usual_class_name(std::string name);
/// The digit in a name such as Conv2D, or 0.
int spatial_axes_in_name(std::string_view type);
/// False where a serialised object says that it comes from a module outside Keras and TensorFlow.
bool is_keras_own(const Json& serialized);

/// Reads {"class_name": ..., "config": ...}, and adds its weights to `recipe`. Throws Unsupported.
Forward read_layer(const Json& serialized, const Dialect& dialect, Recipe& recipe,
                   std::string folder = "");

/// Rewrites a Keras 1 layer's class and settings as Keras 2 has them.
void upgrade_keras1(std::string& type, Json& config);

}  // namespace cnnscope::keras
