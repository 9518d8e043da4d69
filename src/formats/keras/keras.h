#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "formats/operator_names.h"
#include "graph/model_source.h"

namespace cnnscope::keras {

/// Whether the contents are of a kind that Keras writes (HDF5, zip, JSON or a SavedModel), or of
/// one that is often mistaken for it and that `open` explains.
bool recognizes(const MappedFile& file);

/// The file to open for a path: the description inside a SavedModel or an unzipped .keras folder,
/// or else the path itself.
std::filesystem::path model_file(const std::filesystem::path& path);

/// Reads a model's description and finds its weights without loading them. `weights` is the user's
/// choice of weights file, or empty.
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file,
                                        const std::filesystem::path& weights);

/// A .keras file's description of its layers, without what differs between two saves of one model.
std::string lasting_description(const std::shared_ptr<const MappedFile>& file);

/// Gives a weight's values, in the shape and layout that Keras has for it.
using WeightSupplier =
    std::function<ConstantPtr(const std::string& name, WeightRole role, const Shape& shape)>;

/// One layer, written as in Keras: `Conv2D(8, (3, 3), strides=2, padding='same')`.
struct LayerSpec {
  /// The class, under its usual name.
  std::string type;
  bool has_weights = false;
  /// Adds the layer's nodes to its inputs' graph. The caller names and lists the Layer.
  std::function<Layer(std::span<const build::Expr> inputs, const WeightSupplier& weights)> build;
  /// The digit in a name such as Conv2D, or 0.
  int spatial_axes = 0;
  bool channels_first = false;
};

/// Throws UsageError if the text cannot be read, or names a class or argument that is not known.
LayerSpec layer_spec(std::string_view spec);

/// Reads a layer without weights: `Rescaling(scale=0.5, offset=-1)`. Throws UsageError if it
/// cannot.
StandIn stand_in(std::string_view spec);

/// Every layer class, activation and tensor operation in the importer's tables.
OperatorNames supported_operators();

}  // namespace cnnscope::keras
