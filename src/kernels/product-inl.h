// The matrix product on one register tile, which every dense convolution runs on.
#if defined(CNNSCOPE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_PRODUCT_INL_H
#undef CNNSCOPE_PRODUCT_INL_H
#else
#define CNNSCOPE_PRODUCT_INL_H
#endif

#include <type_traits>

#include "kernels/epilogue-inl.h"
#include "kernels/grid.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// Weights that will be needed next. They are fetched a little at a time under the arithmetic,
/// because a deep layer's weights come from main memory and are used only a few times.
struct Lookahead {
  uintptr_t address = 0;
  /// Bytes to move on for every two steps of the product.
  uintptr_t step = 0;

  /// Spreads `values` floats at `next` over products of `depth` steps in all.
  static Lookahead over(const float* next, int64_t values, int64_t depth) {
    return {reinterpret_cast<uintptr_t>(next),
            static_cast<uintptr_t>(HWY_MIN(64, values * 8 / HWY_MAX(depth, 1) + 1))};
  }
};

/// sums += rows x panel, over `depth` steps. The panel holds V vectors for each step.
template <int R, int V>
HWY_INLINE void accumulate(Vec (&sums)[R][V], const float* const* rows, int64_t shift,
                           int64_t depth, const float*& panel, Lookahead& ahead) {
  // One index that counts up to zero serves all rows, and ends the loop without a comparison.
  const float* ends[R];
  CNNSCOPE_UNROLL
  for (int r = 0; r < R; ++r) ends[r] = rows[r] + shift + depth;
  const auto step = [&](int64_t k) HWY_ATTR {
    Vec weights[V];
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) weights[v] = load(panel + v * kLanes);
    panel += V * kLanes;
    CNNSCOPE_EACH_VECTOR {
      // With registers to spare the compiler may choose, and can then broadcast from memory.
      sums[r][v] = R * V <= 3 * kTileVectors
                       ? hn::MulAdd(splat(ends[r][k]), weights[v], sums[r][v])
                       : add_product(sums[r][v], splat(ends[r][k]), weights[v]);
    }
  };
  int64_t k = -depth;
  if (k % 2 != 0) step(k++);
  for (; k != 0; k += 2) {
    if constexpr (R <= kTileRows) {
      prefetch(ahead.address);
      ahead.address += ahead.step;
    }
    step(k);
    step(k + 1);
  }
}

/// The leading part of `width` channels whose panels are all alike.
constexpr int64_t whole_panels(int64_t width) {
  return width < kPanelWidth ? width : width / kPanelWidth * kPanelWidth;
}

/// Calls body(R, V) with the tile shape for `rows` rows and `width` channels as constants.
template <int V = kTileVectors, class Body>
HWY_INLINE void with_tile_shape(int rows, int64_t width, const Body& body) {
  if constexpr (V > 1) {
    if (width <= (V - 1) * kLanes) return with_tile_shape<V - 1>(rows, width, body);
  }
  if constexpr (2 * V <= kTileVectors) {
    if (rows > kTileRows) {
      return body(std::integral_constant<int, kTallTileRows>(), std::integral_constant<int, V>());
    }
  }
  if (rows > kShortTileRows) {
    body(std::integral_constant<int, kTileRows>(), std::integral_constant<int, V>());
  } else {
    body(std::integral_constant<int, kShortTileRows>(), std::integral_constant<int, V>());
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
