#include "model/companions.h"

#include <algorithm>

#include "core/shape.h"

namespace cnnscope {

bool is_picture_size(const InputSpec& input) {
  return input.name == "orig_target_sizes" && input.shape.size() == 2;
}

bool follows_from_picture(const InputSpec& input) {
  return is_picture_size(input) || (input.name == "pixel_mask" && input.shape.size() == 3);
}

void shape_companions(std::span<const InputSpec> inputs, std::vector<Shape>& shapes) {
  const auto picture = std::ranges::find_if_not(inputs, follows_from_picture);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!shapes[i].empty() || !follows_from_picture(inputs[i])) continue;
    const Shape fed = picture == inputs.end() ? Shape() : shapes[picture - inputs.begin()];
    Shape size = fed.empty() ? Shape() : permuted(fed, spatial_axes(*picture));
    size.resize(2, 1);
    shapes[i] = is_picture_size(inputs[i]) ? Shape{2} : size;
    shapes[i].insert(shapes[i].begin(), fed.empty() ? 1 : fed[0]);
    for (size_t axis = 1; axis < shapes[i].size(); ++axis) {
      if (inputs[i].shape[axis] >= 0) shapes[i][axis] = inputs[i].shape[axis];
    }
  }
}

void fill_companions(JobState& job) {
  for (const InputFeed& input : job.feed.inputs) {
    const InputSpec& spec = job.feed.network().info().inputs[input.number];
    Tensor& values = job.inputs[input.number];
    if (values || !follows_from_picture(spec)) continue;
    values = Tensor::filled((*job.feed.graph)[input.node].shape, 1);
    const InputFeed& main = job.feed.main_input();
    if (!is_picture_size(spec) || main.layout.extents.size() != 2) continue;
    const std::vector<Shape> sizes = main.is_picture ? job.picture_sizes.at(main.number)
                                                     : std::vector<Shape>(1, main.layout.extents);
    for (int64_t i = 0; i < values.size(); ++i)
      values.data()[i] = static_cast<float>(sizes[i / 2 % sizes.size()][1 - i % 2]);
  }
}

}  // namespace cnnscope
