#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/layer.h"
#include "cnnscope/note.h"

namespace cnnscope {

struct SingleLayerOptions {
  /// For each of the layer's kernels in turn, a .npy file or a filter's name.
  std::vector<std::string> kernels;
  /// For the kernels that are left. Other weights start as in Keras: biases at 0, scales at 1.
  int seed = 0;
  int threads = 0;
};

/// What one layer did, outside any model.
struct SingleLayerRun {
  Shape input_shape;
  LayerValues output;
  int64_t parameters = 0;
  int64_t multiply_adds = 0;
  /// How the input was read, and where weights came from.
  std::vector<Note> notes;
  bool from_picture = false;

  /// The output as lines of text, a matrix for each channel; none if it is too large to read.
  std::vector<std::string> matrices() const;
  /// Writes a .npy or a .png file: a picture where one went in and 1 or 3 channels came out, and
  /// otherwise a sheet. Returns a note on how the values became colours, if they had to be scaled.
  std::string save(const std::filesystem::path& path) const;
};

/// `spec` is written as in Keras: `UpSampling2D(size=(3, 2))`. Each input is a picture, whose
/// values run from 0 to 255, a .npy file, or `arange:1x3x3x1`.
SingleLayerRun run_single_layer(std::string_view spec, const std::vector<std::string>& inputs,
                                const SingleLayerOptions& options = {});

}  // namespace cnnscope
