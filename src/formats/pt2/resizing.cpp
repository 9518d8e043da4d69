#include <algorithm>
#include <array>
#include <cmath>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

/// PyTorch works in float32, which decides the pixel at an exact boundary.
AxisMap nearest_map(const ResizeAxis& target, int64_t from, bool exact) {
  check_mapped_extent(target.extent);
  const float step = target.scale > 0
                         ? static_cast<float>(1 / target.scale)
                         : static_cast<float>(from) / static_cast<float>(target.extent);
  Shape sources(target.extent);
  for (int64_t i = 0; i < target.extent; ++i) {
    const float at = (static_cast<float>(i) + (exact ? 0.5F : 0)) * step;
    sources[i] = std::min(whole_number(std::floor(at)), from - 1);
  }
  return gather_map(target.axis, from, sources);
}

template <Filter filter>
Results upsample(Call& call) {
  const Expr x = call.self();
  const int spatial = spatial_rank(call);
  const int first = normalized_axis(-spatial, x.rank());
  std::vector<double> scales = call.numbers("scale_factors");
  if (scales.empty()) {
    const char* const names[] = {"scales_d", "scales_h", spatial == 1 ? "scales" : "scales_w"};
    for (const char* name : std::span(names).last(spatial)) scales.push_back(call.number(name, 0));
  }
  check_length("scale_factors", scales.size(), spatial);
  const bool corners = call.flag("align_corners");
  const bool smooths = call.node.name.ends_with("_aa");
  if (corners && smooths)
    fail<Unsupported>("aligns corners with antialias, which is not supported");
  const ResizeMethod method{
      .filter = filter,
      .coordinates = corners ? Coordinates::align_corners : Coordinates::half_pixel,
      .cubic_a = smooths ? -0.5 : -0.75,
      .exclude_outside = smooths,
      .antialias = smooths};
  std::vector<AxisMap> maps;
  for (int i = 0; i < spatial; ++i) {
    const int64_t from = x.extent(first + i);
    const int64_t to = call.has("output_size")
                           ? call.per_axis("output_size", spatial)[i]
                           : whole_number(static_cast<double>(from) * scales[i]);
    if (from < 1 || to < 1) fail("cannot resize an axis of {} to {}", from, to);
    const ResizeAxis target{first + i, to, corners ? 0 : scales[i]};
    if (to == from && filter != Filter::cubic) continue;
    maps.push_back(
        filter == Filter::nearest
            ? nearest_map(target, from, call.node.name.find("exact") != std::string::npos)
            : resize_map(target, from, method));
  }
  const Expr y = build::resample(x, std::move(maps));
  if (filter == Filter::nearest || !traits_of(call.result_type()).integer) return y;
  fail<Unsupported>("blends integers, which is not supported");
}

Results pad(Call& call) {
  const Expr x = call.self();
  const Shape amounts = call.integers(call.which("pad padding"));
  if (amounts.size() % 2 != 0 || rank_of(amounts) > 2 * x.rank()) {
    fail("padding {} does not fit shape {}", to_string(amounts), to_string(x.shape()));
  }
  build::Padding padding(x.rank());
  for (size_t i = 0; i < amounts.size(); i += 2)
    padding.rbegin()[i / 2] = {amounts[i], amounts[i + 1]};
  size_t mode = call.choice("mode", "constant reflect replicate circular");
  if (call.node.name.starts_with("reflection")) mode = 1;
  if (call.node.name.starts_with("replication")) mode = 2;
  const float value = call.real("value", 0);
  if (mode == 0) return build::pad(x, padding, value);
  if (mode == 3) return build::pad(x, padding, PadMode::wrap);
  // These two see the whole axis, and crop afterwards.
  build::Padding crops;
  for (auto& [before, after] : padding) {
    crops.emplace_back(std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    before -= crops.back().first;
    after -= crops.back().second;
  }
  return build::pad(build::pad(x, padding, mode == 1 ? PadMode::reflect : PadMode::edge), crops);
}

Results grid_sample(Call& call) {
  using enum build::GridSampling::Outside;
  const auto pick = [&](const char* name, auto choices) {
    const int64_t choice = call.integer(name);
    if (choice < 0 || choice >= std::ssize(choices))
      fail<Unsupported>("has {} {}, which is not supported", name, choice);
    return choices[choice];
  };
  const build::GridSampling sampling{
      pick("interpolation_mode", std::array{Filter::linear, Filter::nearest, Filter::cubic}),
      pick("padding_mode", std::array{zeros, border, reflection}), call.flag("align_corners")};
  const Expr x = channels_last(call.self());
  return channels_first(build::grid_sample(x, call.tensor("grid"), sampling));
}

Results affine_grid_generator(Call& call) {
  return affine_grid(call.tensor("theta"), call.integers("size"), call.flag("align_corners"));
}

constexpr Operator kResizingOperators[] = {
    {"affine_grid_generator", affine_grid_generator},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample},
    {"pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
     "replication_pad2d replication_pad3d",
     pad},
    {"upsample_bicubic2d _upsample_bicubic2d_aa", upsample<Filter::cubic>},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa",
     upsample<Filter::linear>},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d",
     upsample<Filter::nearest>},
};

}  // namespace

std::span<const Operator> resizing_operators() { return kResizingOperators; }

}  // namespace cnnscope::pt2
