#include "formats/keras/tables.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "formats/keras/keras.h"

namespace cnnscope::keras {
namespace {

using LayerFamily = OperatorFamily<LayerRow>;

constexpr LayerFamily kLayerFamilies[] = {
    {"Convolution", convolution_layers},
    {"Pooling", pooling_layers},
    {"Dense and attention", dense_layers},
    {"Recurrent", recurrent_layers},
    {"Normalisation", normalization_layers},
    {"Activation layers", activation_layers},
    {"Reshaping", reshaping_layers},
    {"Merging", merging_layers},
    {"Preprocessing, augmentation and noise", preprocessing_layers},
    {"TensorFlow Model Optimization", optimization_layers},
    {"Only where it is plain arithmetic", lambda_layers},
    {"Only in a SPEC", unpooling_layers},
};

template <class Row>
using RowIndex = std::unordered_map<std::string_view, const Row*>;

template <class Row>
void add_rows(RowIndex<Row>& index, std::span<const Row> rows) {
  for (const Row& row : rows) {
    for (const std::string_view name : words(row.names)) index.emplace(name, &row);
  }
}

template <class Row>
const Row* row_named(const RowIndex<Row>& index, std::string_view name) {
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second;
}

const RowIndex<OperationRow>& operation_index() {
  static const auto index = [] {
    RowIndex<OperationRow> rows;
    for (const auto family : {activation_operations, math_operations, array_operations,
                              indexing_operations, image_operations}) {
      add_rows(rows, family());
    }
    return rows;
  }();
  return index;
}

bool is_activation_name(std::string_view name) {
  return !name.empty() && std::islower(static_cast<unsigned char>(name[0])) &&
         name.find('.') == name.npos;
}

}  // namespace

const LayerRow* find_layer(std::string_view name) {
  static const auto index = [] {
    RowIndex<LayerRow> rows;
    for (const LayerFamily& family : kLayerFamilies) add_rows(rows, family.rows());
    return rows;
  }();
  return row_named(index, name);
}

const OperationRow* find_operation(std::string_view name) {
  const OperationRow* row = row_named(operation_index(), name);
  // TensorFlow 1's functions mean what today's do, except those that resize images.
  constexpr std::string_view kOld = "tf.compat.v1.";
  if (row || !name.starts_with(kOld) || name.find("image.") != name.npos) return row;
  return row_named(operation_index(), fmt::format("tf.{}", name.substr(kOld.size())));
}

const OperationRow* find_activation(std::string_view name, const Dialect& dialect) {
  // Before Keras 3, any other name belonged to a function of the user's, which could be anything.
  constexpr std::string_view kOlder =
      "linear relu relu6 leaky_relu elu selu gelu swish silu mish sigmoid hard_sigmoid tanh "
      "softplus softsign softmax log_softmax log_sigmoid exponential";
  if (!is_activation_name(name) || (dialect.major < 3 && !is_one_of(name, kOlder))) return nullptr;
  return find_operation(name);
}

std::string usual_class_name(std::string name) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"AtrousConv", "Conv"},
      {"Convolution", "Conv"},
      {"Deconvolution2D", "Conv2DTranspose"},
      {"Deconv2D", "Conv2DTranspose"},
      {"AvgPool", "AveragePool"},
      {"Pool1D", "Pooling1D"},
      {"Pool2D", "Pooling2D"},
      {"Pool3D", "Pooling3D"},
      {"BatchNormalizationV1", "BatchNormalization"},
      {"BatchNormalizationV2", "BatchNormalization"},
      {"SyncBatchNormalization", "BatchNormalization"},
      {"Custom>CustomScaleLayer", "CustomScaleLayer"},
  };
  for (const auto& [other, usual] : kSpellings) {
    const size_t at = name.find(other);
    if (at != name.npos) name.replace(at, other.size(), usual);
  }
  return name;
}

int spatial_axes_in_name(std::string_view type) {
  for (const int spatial : {1, 2, 3}) {
    if (type.find(std::to_string(spatial) + "D") != type.npos) return spatial;
  }
  return 0;
}

bool is_keras_own(const Json& serialized) {
  if (!serialized.has("module")) return true;
  const std::string& module = serialized["module"].text;
  if (module.empty()) return serialized["registered_name"].is_null();
  return is_one_of(module.substr(0, module.find('.')),
                   "keras tf_keras keras_core tensorflow tensorflow_model_optimization");
}

Forward read_layer(const Json& serialized, const Dialect& dialect, Recipe& recipe,
                   std::string folder) {
  const std::string& written = serialized["class_name"].text;
  if (!is_keras_own(serialized)) {
    fail<Unsupported>("is a custom class ({}), whose Python code is not in the file", written);
  }
  std::string type = usual_class_name(written);
  const Json* config = &serialized["config"];
  Json upgraded;
  if (dialect.major < 2) {
    upgraded = *config;
    upgrade_keras1(type, upgraded);
    config = &upgraded;
  }
  const LayerRow* row = find_layer(type);
  const auto is_this = [row](const LayerRow& other) { return &other == row; };
  if (!row || (!dialect.typed && std::ranges::any_of(unpooling_layers(), is_this))) {
    fail<Unsupported>("is of a custom or unsupported class ({})", written);
  }
  Setup setup(*config, dialect, type, recipe, std::move(folder));
  Forward forward = row->read(setup);
  setup.check_all_read();
  return forward;
}

OperatorNames supported_operators() {
  std::vector<std::string> activations, nodes, functions, raw;
  for (const auto& [name, row] : operation_index()) {
    if (name.starts_with("raw.")) {
      raw.emplace_back(name.substr(4));
    } else if (name.starts_with("tf.")) {
      functions.emplace_back(name);
    } else {
      (is_activation_name(name) ? activations : nodes).emplace_back(name);
    }
  }
  OperatorNames groups = operator_names(kLayerFamilies, &LayerRow::names);
  groups.insert(groups.end(), {{"Activations by name", activations},
                               {"keras.ops nodes", nodes},
                               {"TFOpLambda and SlicingOpLambda", functions},
                               {"TensorFlowOpLayer", raw}});
  for (auto& [title, names] : groups) std::ranges::sort(names);
  return groups;
}

}  // namespace cnnscope::keras
