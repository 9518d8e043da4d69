#pragma once

#include <string>
#include <vector>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// How pictures become a model's input. Arrays are fed as they are.
struct PictureOptions {
  /// auto, unit, raw, signed, caffe or torch.
  std::string preprocess = "auto";
  /// Subtracted and divided by afterwards: one value, or one for each channel in the model's order.
  std::vector<float> mean = {};
  std::vector<float> std = {};
  bool bgr = false;
  /// Height and width, where the model leaves them open. Empty means the picture's own.
  Shape size = {};
  /// A method of tf.image.resize.
  std::string resize = "bilinear";
};

/// The model's input is (pixel - mean) / std, for pixels from 0 to 255.
struct Preprocessing {
  /// unit, raw, signed, caffe, torch, custom, or none for an array.
  std::string name = "none";
  /// One value for each channel, in the model's order.
  std::vector<float> mean = {};
  std::vector<float> std = {};
  bool bgr = false;
  std::string reason = "an array is fed as it is";
  /// The range is not proven.
  bool guessed = false;
  /// Blue comes first only because the weights suggest it.
  bool order_guessed = false;

  /// What was chosen and why, in one line.
  std::string describe() const;
};

}  // namespace cnnscope
