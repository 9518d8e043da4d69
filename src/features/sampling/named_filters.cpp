#include "features/sampling/named_filters.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

/// One axis's weight at `tap`, of `size` taps.
using TapProfile = std::function<double(int axis, int64_t tap, int64_t size)>;

/// A row of Pascal's triangle over its sum, which is the usual stand-in for a Gaussian.
double bell(int64_t tap, int64_t size) {
  if (tap < 0 || tap >= size) return 0;
  const auto log_factorial = [](int64_t n) { return std::lgamma(static_cast<double>(n) + 1); };
  return std::exp(log_factorial(size - 1) - log_factorial(tap) - log_factorial(size - 1 - tap) -
                  (size - 1) * std::log(2));
}

double pascal(int64_t tap, int64_t size) {
  return std::round(bell(tap, size) * std::exp2(size - 1));
}

double impulse(int /*axis*/, int64_t tap, int64_t size) { return tap == (size - 1) / 2 ? 1 : 0; }

/// Adds the product of the axes' profiles, times `factor`.
void add_product(Tensor& filter, double factor, const TapProfile& profile) {
  const Shape& size = filter.shape();
  const Shape strides = strides_of(size);
  for (int64_t i = 0; i < filter.size(); ++i) {
    double product = factor;
    for (int axis = 0; axis < filter.rank(); ++axis) {
      product *= profile(axis, i / strides[axis] % size[axis], size[axis]);
    }
    filter.data()[i] += static_cast<float>(product);
  }
}

void add_sobel(Tensor& filter, int along) {
  if (along < 0) fail<UsageError>("a kernel of one axis has no rows. Use sobel");
  add_product(filter, 1, [along](int axis, int64_t tap, int64_t size) {
    return axis == along ? pascal(tap - 1, size - 1) - pascal(tap, size - 1) : pascal(tap, size);
  });
}

void add_laplacian(Tensor& filter, double factor) {
  for (int along = 0; along < filter.rank(); ++along) {
    add_product(filter, factor, [along](int axis, int64_t tap, int64_t size) {
      if (axis != along) return impulse(axis, tap, size);
      return impulse(axis, tap - 1, size) - 2 * impulse(axis, tap, size) +
             impulse(axis, tap + 1, size);
    });
  }
}

struct NamedFilter {
  std::string_view name;
  int64_t least_size;
  void (*add)(Tensor& filter);
};

constexpr NamedFilter kNamedFilters[] = {
    {"identity", 1, [](Tensor& f) { add_product(f, 1, impulse); }},
    {"ones", 1, [](Tensor& f) { std::ranges::fill(f.values(), 1); }},
    {"box", 1, [](Tensor& f) { std::ranges::fill(f.values(), 1.F / f.size()); }},
    {"gaussian", 1,
     [](Tensor& f) {
       add_product(f, 1, [](int, int64_t tap, int64_t size) { return bell(tap, size); });
     }},
    {"sobel", 2, [](Tensor& f) { add_sobel(f, f.rank() - 1); }},
    {"sobel_y", 2, [](Tensor& f) { add_sobel(f, f.rank() - 2); }},
    {"laplacian", 3, [](Tensor& f) { add_laplacian(f, 1); }},
    {"sharpen", 3,
     [](Tensor& f) {
       add_product(f, 1, impulse);
       add_laplacian(f, -1);
     }},
};

}  // namespace

std::vector<std::string> filter_names() {
  std::vector<std::string> names;
  for (const NamedFilter& filter : kNamedFilters) names.emplace_back(filter.name);
  return names;
}

Tensor named_filter(std::string_view name, const Shape& size) {
  const auto* found = std::ranges::find(kNamedFilters, name, &NamedFilter::name);
  if (found == std::end(kNamedFilters)) fail<UsageError>("there is no filter '{}'", name);
  if (size.empty()) fail<UsageError>("{} is for a convolution. Give a .npy file", name);
  if (std::ranges::min(size) < found->least_size) {
    fail<UsageError>("{} needs a kernel_size of at least {}, not {}", name, found->least_size,
                     to_string(size));
  }
  Tensor filter = Tensor::filled(size, 0);
  found->add(filter);
  return filter;
}

Tensor kernel_of_filter(const Tensor& filter, const Shape& shape, KernelLayout layout) {
  const int64_t rows = shape.end()[-2];
  const int64_t columns = shape.back();
  const auto share = [&](int64_t row, int64_t column) {
    if (layout == KernelLayout::in_multiplier) return 1.F;
    if (rows == columns) return row == column ? 1.F : 0.F;
    return 1.F / (layout == KernelLayout::in_out ? rows : columns);
  };
  Tensor kernel(shape);
  for (int64_t i = 0; i < kernel.size(); ++i) {
    kernel.data()[i] = filter.data()[i / columns / rows] * share(i / columns % rows, i % columns);
  }
  return kernel;
}

}  // namespace cnnscope
