// A watermark, even a translucent one, has the same edges in every picture, while those of the
// scene under it differ. So a mark is a cluster of steady edges. A centred subject, such as a digit
// or a face, has steady edges too. It is told apart by its size, and because the rest of such
// pictures also agrees: the more it does, the closer to exact copies the mark must be.
#include "features/scan/marks.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/statistics.h"

namespace cnnscope {
namespace {

/// In levels from 0 to 255.
constexpr double kFaintestEdge = 6;
constexpr int64_t kFewestMarkPixels = 3;
constexpr int64_t kSpeckPixels = 25;
/// An agreement that only copies reach.
constexpr double kExactAgreement = 0.95;

/// For each pixel and direction: the edges' mean product between two pictures, and their mean
/// square.
class EdgeAgreement {
 public:
  explicit EdgeAgreement(std::span<const ShiftedPicture> pictures)
      : height(pictures[0].pixels.shape()[0]),
        width(pictures[0].pixels.shape()[1]),
        shared_(2 * height * width),
        total_(shared_.size()) {
    const size_t channels = pictures[0].pixels.shape()[2];
    const auto count = static_cast<float>(pictures.size());
    const auto row_values = static_cast<Eigen::Index>(2 * width * channels);
    // A row at a time keeps the sums in the cache.
    for (int64_t y = 0; y < height; ++y) {
      Eigen::ArrayXf sums = Eigen::ArrayXf::Zero(row_values);
      Eigen::ArrayXf squares = sums;
      for (const ShiftedPicture& picture : pictures) {
        const std::vector<float> edges = edges_in(picture, {{y, y}, {0, width - 1}});
        const Eigen::Map<const Eigen::ArrayXf> row(edges.data(), row_values);
        sums += row;
        squares += row.square();
      }
      sums = (sums.square() - squares) / (count * (count - 1) * channels);
      squares /= count * channels;
      for (int64_t edge = 2 * y * width, i = 0; i < row_values; ++edge) {
        for (size_t c = 0; c < channels; ++c, ++i) {
          shared_[edge] += sums[i];
          total_[edge] += squares[i];
        }
      }
    }
  }

  /// The shared energy of those of a pixel's edges that agree this well.
  double steady(int64_t pixel, double least) const {
    double energy = 0;
    for (const int64_t i : {2 * pixel, 2 * pixel + 1}) {
      if (shared_[i] >= std::max(least * total_[i], kFaintestEdge * kFaintestEdge))
        energy += shared_[i];
    }
    return energy;
  }

  /// The agreement inside the box, and outside it. Exact edges there are other marks, or the far
  /// side of this one, and tell nothing of how alike the scenes are.
  std::pair<double, double> around(const Box& box) const {
    double shared[2] = {};
    double total[2] = {};
    for (int64_t i = 0; i < std::ssize(shared_); ++i) {
      const int64_t y = i / 2 / width;
      const int64_t x = i / 2 % width;
      const int outside =
          y < box[0].first || y > box[0].last || x < box[1].first || x > box[1].last ? 1 : 0;
      if (outside == 1 && shared_[i] > kExactAgreement * total_[i]) continue;
      shared[outside] += shared_[i];
      total[outside] += total_[i];
    }
    return {shared[0] / total[0], total[1] > 0 ? shared[1] / total[1] : 1};
  }

  const int64_t height;
  const int64_t width;

 private:
  std::vector<float> shared_;
  std::vector<float> total_;
};

/// The box of the strongest cluster of steady edges that reaches into `near`.
std::optional<Box> strongest_cluster(const EdgeAgreement& edges, double least, const Box& near) {
  const int64_t width = edges.width;
  const auto for_neighbours = [&](int64_t pixel, int64_t reach, const auto& visit) {
    const auto around = [&](int64_t at) { return Interval{at - reach, at + reach}; };
    const Interval rows = around(pixel / width).clipped(edges.height);
    const Interval columns = around(pixel % width).clipped(width);
    for (int64_t y = rows.first; y <= rows.last; ++y) {
      for (int64_t x = columns.first; x <= columns.last; ++x) visit(y * width + x);
    }
  };
  // Chance makes lone steady edges.
  std::vector<bool> open(edges.height * width);
  for (int64_t pixel = 0; pixel < std::ssize(open); ++pixel) {
    if (edges.steady(pixel, least) == 0) continue;
    int steady = 0;
    for_neighbours(pixel, 1, [&](int64_t other) { steady += edges.steady(other, least) > 0; });
    open[pixel] = steady >= 3;
  }
  // The letters of a word belong together.
  const int64_t gap = std::clamp<int64_t>(std::max(edges.height, width) / 20, 2, 12);
  std::optional<Box> best;
  double most = 0;
  for (int64_t start = 0; start < std::ssize(open); ++start) {
    if (!open[start]) continue;
    open[start] = false;
    std::vector<int64_t> cluster = {start};
    Box box(2);
    double energy = 0;
    for (size_t i = 0; i < cluster.size(); ++i) {
      const int64_t pixel = cluster[i];
      energy += edges.steady(pixel, least);
      box[0] = box[0].joined({pixel / width, pixel / width + 1}).clipped(edges.height);
      box[1] = box[1].joined({pixel % width, pixel % width + 1}).clipped(width);
      for_neighbours(pixel, gap, [&](int64_t other) {
        if (open[other]) cluster.push_back(other);
        open[other] = false;
      });
    }
    const auto meets = [&](size_t axis) {
      return box[axis].first <= near[axis].last && box[axis].last >= near[axis].first;
    };
    if (std::ssize(cluster) < kFewestMarkPixels || energy <= most || !meets(0) || !meets(1))
      continue;
    best = box;
    most = energy;
  }
  return best;
}

/// What is in the middle and not tiny is the picture's subject.
bool is_small(const Box& box, int64_t height, int64_t width) {
  const auto holds = [](const Interval& side, int64_t at) {
    return side.first <= at && at <= side.last;
  };
  const bool is_central = holds(box[0], height / 2) && holds(box[1], width / 2);
  return box[0].size() * box[1].size() * (is_central ? 12 : 4) <= height * width;
}

}  // namespace

std::vector<float> edges_in(const ShiftedPicture& picture, const Box& box) {
  const Shape& shape = picture.pixels.shape();
  const int64_t channels = shape[2];
  const int64_t row = shape[1] * channels;
  std::vector<float> edges(box[0].size() * box[1].size() * 2 * channels);
  float* edge = edges.data();
  for (int64_t y = box[0].first + picture.down; y <= box[0].last + picture.down; ++y) {
    for (int64_t x = box[1].first + picture.across; x <= box[1].last + picture.across;
         ++x, edge += 2 * channels) {
      if (y < 0 || x < 0 || y >= shape[0] || x >= shape[1]) continue;
      const float* here = picture.pixels.data() + y * row + x * channels;
      const float* below = y + 1 < shape[0] ? here + row : here;
      const float* beside = x + 1 < shape[1] ? here + channels : here;
      for (int64_t c = 0; c < channels; ++c) {
        edge[c] = below[c] - here[c];
        edge[channels + c] = beside[c] - here[c];
      }
    }
  }
  return edges;
}

std::optional<Mark> shared_mark(std::span<const ShiftedPicture> pictures, const Box& near) {
  const EdgeAgreement edges(pictures);
  const auto count = static_cast<float>(pictures.size());
  // The second try parts an opaque mark from a centred subject that it touches.
  for (const double least : {0.35 + 2 / count, kExactAgreement}) {
    const std::optional<Box> box = strongest_cluster(edges, least, near);
    if (!box || !is_small(*box, edges.height, edges.width)) continue;
    const auto [inside, outside] = edges.around(*box);
    const double needed = std::clamp(0.2 + 4 * outside, 0.2, kExactAgreement);
    if (inside < needed || inside < outside + 0.15) continue;
    if (needed == kExactAgreement && least < kExactAgreement) continue;
    Mark mark{*box, {}, inside};
    for (const ShiftedPicture& picture : pictures) {
      const std::vector<float> own = edges_in(picture, mark.box);
      mark.edges.resize(own.size());
      for (size_t i = 0; i < own.size(); ++i) mark.edges[i] += own[i] / count;
    }
    const size_t channels = pictures[0].pixels.shape()[2];
    double energy[2] = {};
    for (size_t i = 0; i < mark.edges.size(); ++i)
      energy[i / channels % 2] += mark.edges[i] * mark.edges[i];
    mark.is_slight = 4 * std::min(energy[0], energy[1]) < std::max(energy[0], energy[1]) ||
                     mark.box[0].size() * mark.box[1].size() < kSpeckPixels;
    return mark;
  }
  return {};
}

Box grown_over_fill(Box box, std::span<const Tensor> marked, std::span<const Tensor> others) {
  const Shape& shape = marked[0].shape();
  const auto moments = [](std::span<const Tensor> pictures, int64_t at) {
    ChannelTally tally;
    for (const Tensor& picture : pictures) tally.add(tally_of(picture.data()[at]));
    return tally;
  };
  const auto is_filled = [&](const Box& strip) {
    int64_t votes = 0;
    for (int64_t y = strip[0].first; y <= strip[0].last; ++y) {
      for (int64_t x = strip[1].first; x <= strip[1].last; ++x) {
        double spread = kFaintestEdge * kFaintestEdge;
        double distance = 0;
        for (int64_t at = (y * shape[1] + x) * shape[2], c = 0; c < shape[2]; ++c) {
          const ChannelTally own = moments(marked, at + c);
          spread += own.variance();
          distance += std::pow(own.mean - moments(others, at + c).mean, 2);
        }
        votes += distance > 25 * spread ? 1 : -1;
      }
    }
    return votes > 0;
  };
  for (size_t axis = 0; axis < 2; ++axis) {
    for (const int64_t step : {-1, 1}) {
      int64_t& end = step < 0 ? box[axis].first : box[axis].last;
      for (Box strip = box; end + step >= 0 && end + step < shape[axis]; end += step) {
        strip[axis] = {end + step, end + step};
        if (!is_filled(strip)) break;
      }
    }
  }
  return box;
}

bool align_to(const Mark& mark, ShiftedPicture& picture, int64_t reach) {
  const auto dot = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.F);
  };
  const double energy = dot(mark.edges, mark.edges);
  const ShiftedPicture start = picture;
  double best = 0;
  for (int64_t down = -reach; down <= reach; ++down) {
    for (int64_t across = -reach; across <= reach; ++across) {
      const ShiftedPicture moved{start.pixels, start.down + down, start.across + across};
      const std::vector<float> own = edges_in(moved, mark.box);
      const double product = dot(own, mark.edges);
      const double cosine = product / std::sqrt(energy * dot(own, own));
      // The same shape at a fraction of the contrast is something else.
      if (product < energy / 3 || !(cosine > best)) continue;
      best = cosine;
      picture = moved;
    }
  }
  return best > std::max(0.4, 0.65 * std::sqrt(mark.agreement));
}

}  // namespace cnnscope
