#include "formats/keras/origin.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>

namespace cnnscope::keras {
namespace {

bool holds_any(const Json& value, bool (*matches)(const Json&)) {
  return matches(value) || std::any_of(value.items.begin(), value.items.end(),
                                       [&](const Json& item) { return holds_any(item, matches); });
}

/// Standalone Keras, and tf.keras before 1.15, up-sample without half-pixel centres.
bool samples_from_corners(const Json& model, const std::string& version) {
  if (!version.ends_with("-tf")) return version.starts_with("2.2.") || version.starts_with("2.3.");
  if (version != "2.2.4-tf") return version.starts_with("2.1.");
  // TensorFlow 1.13 to 2.1 all write this version. Only 1.x gives initializers a dtype, and 1.15
  // added "ragged" to InputLayer.
  return holds_any(model,
                   [](const Json& layer) {
                     return layer["kernel_initializer"]["config"].has("dtype");
                   }) &&
         holds_any(model, [](const Json& layer) {
           return layer["class_name"].text == "InputLayer" && !layer["config"].has("ragged");
         });
}

}  // namespace

Dialect dialect_of(const Json& model, const std::string& version, const std::string& backend) {
  Dialect dialect{.major = 2,
                  .theano = backend == "theano",
                  .corner_bilinear = samples_from_corners(model, version)};
  if (version.empty()) {
    // Early Keras 1 and all of Keras 3 leave the version out of a .json file.
    dialect.major = model.has("module") ? 3 : 1;
  } else if (version.starts_with("0.1.")) {
    // Keras 3's preview, keras-core.
    dialect.major = 3;
    dialect.minor = 0;
  } else if (version.starts_with("0.") || version.starts_with("1.")) {
    dialect.major = 1;
  } else if (version[0] >= '3' && version[0] <= '9') {
    dialect.major = 3;
    int minor = std::numeric_limits<int>::max();
    if (version.starts_with("3.")) std::from_chars(&version[2], &version[version.size()], minor);
    dialect.minor = minor;
  }
  return dialect;
}

Loss kind_of_loss(const Json& loss) {
  constexpr std::string_view kDistances =
      "mse MSE mean_squared_error MeanSquaredError mae MAE mean_absolute_error MeanAbsoluteError "
      "mape MAPE mean_absolute_percentage_error MeanAbsolutePercentageError msle MSLE "
      "mean_squared_logarithmic_error MeanSquaredLogarithmicError huber huber_loss Huber logcosh "
      "log_cosh LogCosh cosine_similarity cosine_proximity CosineSimilarity poisson Poisson";
  if (loss.is_string()) {
    if (is_one_of(loss.text, kDistances)) return Loss::quantities;
    return strcasestr(loss.text.c_str(), "crossentropy") ? Loss::classes : Loss::unknown;
  }
  if (loss.has("class_name")) {
    return kind_of_loss(loss[loss["class_name"].text == "function" ? "config" : "class_name"]);
  }
  const Loss first = loss.items.empty() ? Loss::unknown : kind_of_loss(loss.items[0]);
  const auto is_alike = [&](const Json& each) {
    return &each == loss.items.data() || kind_of_loss(each) == first;
  };
  return std::ranges::all_of(loss.items, is_alike) ? first : Loss::unknown;
}

}  // namespace cnnscope::keras
