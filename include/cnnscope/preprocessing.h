#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cnnscope/picture.h"

namespace cnnscope {

/// How a picture is brought to the size of a model's input: it is scaled, and then the middle is
/// cut out, or what is missing is filled.
struct Fit {
  /// The picture is stretched to `scaled`, or keeps its shape and covers that (crop) or lies inside
  /// it (letterbox).
  std::string name = "stretch";
  /// The input's height and width. Empty for an array.
  Shape size = {};
  /// Larger than `size` where a margin is cut away.
  Shape scaled = {};
  std::string resize = "bilinear";
  /// torchvision rounds an odd margin's half to even, where others round it down.
  bool rounds_to_even = false;
  /// One level, or red's, green's and blue's.
  std::vector<float> fill = {114};
  /// A letterbox is filled only at the right and the bottom, as YOLOX's is.
  bool fills_at_end = false;

  Placement place(int64_t height, int64_t width) const;
  std::string describe() const;
  bool operator==(const Fit&) const = default;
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

  Fit fit = {};

  bool has_guess() const { return guessed || order_guessed; }
  /// What was chosen and why, in one line.
  std::string describe() const;
};

/// How pictures become a model's input. Arrays are fed as they are.
struct PictureOptions {
  /// auto, unit, raw, signed, caffe or torch.
  std::string preprocess = "auto";
  /// Subtracted and divided by afterwards: one value, or one for each channel in the model's order.
  std::vector<float> mean = {};
  std::vector<float> std = {};
  bool bgr = false;
  /// Height and width, where the model leaves them open. Empty means the size that the model
  /// states, or a
  /// classifier's usual one, or else the picture's own.
  Shape size = {};
  /// auto, a method of tf.image.resize, or one of Pillow's, such as pillow-bicubic.
  std::string resize = "auto";
  bool rgb = false;
  /// auto, stretch, crop or letterbox.
  std::string fit = "auto";
  /// The share of the scaled picture's short side that is kept.
  std::optional<double> crop_fraction = {};
  /// Stands in for all the above, to repeat what an earlier run did.
  std::optional<Preprocessing> exactly = {};
  PixelOptions pixels = {};
  /// Parts to paint in the data's mean colour: x0, y0, x1 and y1 in the picture's pixels. In an
  /// array they become 0.
  std::vector<std::array<double, 4>> masks = {};

  /// Whether any option speaks of the pixels' range or order, or of the picture's geometry.
  bool sets_range() const {
    return preprocess != "auto" || !mean.empty() || !std.empty() || bgr || rgb;
  }
  bool sets_fit() const { return resize != "auto" || fit != "auto" || crop_fraction; }
};

}  // namespace cnnscope
