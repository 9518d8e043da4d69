#include "model/input_size.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

/// Networks that halve and double their maps repeat in what they accept within this many pixels.
constexpr int64_t kLongestPeriod = 256;

/// Tries other extents for the open spatial axes. All movable inputs move together.
class SizeSearch {
 public:
  SizeSearch(const Network& network, const std::vector<Shape>& shapes,
             const std::vector<bool>& movable)
      : network_(network), shapes_(shapes) {
    for (size_t input = 0; input < shapes.size(); ++input) {
      const InputSpec& spec = network.info().inputs[input];
      size_t slot = 0;
      for (const int axis : movable[input] ? spatial_axes(spec) : Axes{}) {
        if (spec.shape[axis] >= 0) continue;
        if (slot == wished_.size()) wished_.push_back(shapes[input][axis]);
        places_.push_back({input, axis, slot++});
      }
    }
  }

  /// Null if nothing is accepted.
  GraphPtr nearest() {
    if (wished_.empty() || !find_any()) return nullptr;
    for (size_t slot = 0; slot < wished_.size(); ++slot) {
      const int64_t reach = std::min(std::abs(found_[slot] - wished_[slot]), kLongestPeriod);
      Shape size = found_;
      for (int64_t step = 0; step < 2 * reach - 1; ++step) {
        size[slot] = wished_[slot] + outward(step);
        if (accepts(size)) break;
      }
    }
    return graph_;
  }

 private:
  struct Place {
    size_t input;
    int axis;
    size_t slot;
  };

  /// 0, 1, -1, 2, -2, ...
  static int64_t outward(int64_t step) { return step % 2 == 1 ? (step + 1) / 2 : -step / 2; }

  bool find_any() {
    Shape size = wished_;
    for (int64_t multiple = 2; multiple <= kLongestPeriod; multiple *= 2) {
      for (size_t slot = 0; slot < size.size(); ++slot) {
        size[slot] = std::max<int64_t>((wished_[slot] + multiple / 2) / multiple, 1) * multiple;
      }
      if (accepts(size)) return true;
    }
    // Unpadded convolutions shift the accepted sizes off the multiples, and a dense layer after
    // flattening accepts only one.
    for (int64_t step = 0; step < 4 * kLongestPeriod; ++step) {
      if (accepts(Shape(size.size(), 2 * kLongestPeriod + outward(step)))) return true;
    }
    return false;
  }

  bool accepts(const Shape& size) {
    if (*std::min_element(size.begin(), size.end()) < 1) return false;
    for (const Place& place : places_) shapes_[place.input][place.axis] = size[place.slot];
    try {
      graph_ = network_.graph(shapes_);
    } catch (const Error&) {
      return false;
    }
    found_ = size;
    return true;
  }

  const Network& network_;
  std::vector<Shape> shapes_;
  std::vector<Place> places_;
  Shape wished_;
  Shape found_;
  GraphPtr graph_;
};

}  // namespace

Axes spatial_axes(const InputSpec& input) {
  const int rank = rank_of(input.shape);
  if (const auto picture = picture_axes(input)) return {picture->height, picture->width};
  Axes axes;
  for (int axis = 1; axis < rank; ++axis) {
    if (axis != (input.channel_axis < 0 ? rank - 1 : input.channel_axis)) axes.push_back(axis);
  }
  return axes;
}

bool leaves_size_open(const InputSpec& input) {
  return std::ranges::count(permuted(input.shape, spatial_axes(input)), -1) > 0;
}

std::optional<PictureAxes> picture_axes(const InputSpec& input) {
  const Shape& shape = input.shape;
  const auto holds_colours = [&](int axis) { return shape[axis] <= 4 && shape[axis] != 0; };
  if (shape.size() == 4) {
    const PictureAxes axes = input.channel_axis == 1 ? PictureAxes{2, 3, 1} : PictureAxes{1, 2, 3};
    if (holds_colours(axes.channels)) return axes;
  } else if (shape.size() == 3) {
    if (input.channel_axis == 0 && holds_colours(0)) return PictureAxes{1, 2, 0};
    if (shape[0] > 4 && shape[2] == 3) return PictureAxes{0, 1, 2};
    // Digit classifiers often take (batch, 28, 28).
    if (shape[1] > 4 && shape[2] > 4) return PictureAxes{1, 2, -1};
  }
  return {};
}

Shape filled_shape(const InputSpec& input, const Shape& size, int64_t channels) {
  Shape shape = input.shape;
  const Axes spatial = spatial_axes(input);
  for (size_t i = 0; i < spatial.size(); ++i) {
    if (shape[spatial[i]] < 0) shape[spatial[i]] = size[i];
  }
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 && input.channel_axis != 0 ? 1 : channels;
  }
  return shape;
}

GraphPtr nearest_graph(const Network& network, const std::vector<Shape>& shapes,
                       const std::vector<bool>& movable) {
  try {
    return network.graph(shapes);
  } catch (const UsageError&) {
    throw;
  } catch (const Error&) {
    if (GraphPtr graph = SizeSearch(network, shapes, movable).nearest()) return graph;
    // The size is only at fault if another would do.
    if (SizeSearch(network, shapes, std::vector<bool>(shapes.size(), true)).nearest()) throw;
    return network.partial_graph(shapes);
  }
}

void check_size(const InputSpec& input, const Shape& size) {
  if (size.empty()) return;
  const Shape declared = permuted(input.shape, spatial_axes(input));
  const auto fits = [](int64_t asked, int64_t fixed) {
    return asked > 0 && (fixed < 0 || fixed == asked);
  };
  if (!std::equal(size.begin(), size.end(), declared.begin(), declared.end(), fits)) {
    fail<UsageError>("the size {} does not fit input '{}', whose size is {}. Leave the size out",
                     to_string(size), input.name, to_string(declared));
  }
}

GraphPtr nominal_graph(const Network& network, const Shape& size) {
  const std::vector<InputSpec>& inputs = network.info().inputs;
  const auto sized = std::ranges::find(
      inputs, size.size(), [](const InputSpec& input) { return spatial_axes(input).size(); });
  if (!inputs.empty()) check_size(sized == inputs.end() ? inputs[0] : *sized, size);
  std::vector<Shape> shapes;
  for (const InputSpec& input : inputs) {
    const size_t axes = spatial_axes(input).size();
    shapes.push_back(
        filled_shape(input, size.size() == axes ? size : Shape(axes, axes > 2 ? 64 : kUsualSide)));
  }
  return nearest_graph(network, shapes, std::vector<bool>(shapes.size(), size.empty()));
}

}  // namespace cnnscope
