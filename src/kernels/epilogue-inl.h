// The epilogue on one register tile.
#if defined(CNNSCOPE_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_EPILOGUE_INL_H
#undef CNNSCOPE_EPILOGUE_INL_H
#else
#define CNNSCOPE_EPILOGUE_INL_H
#endif

#include <limits>

#include "kernels/epilogue.h"
#include "kernels/math-inl.h"

#define CNNSCOPE_EACH_VECTOR \
  CNNSCOPE_UNROLL for (int r = 0; r < R; ++r) CNNSCOPE_UNROLL for (int v = 0; v < V; ++v)

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// Vectors across a register tile. Six rows of them, the weights and one broadcast input must fit:
/// 6 x 2 + 3 of 16 registers, or 6 x 4 + 5 of 32.
constexpr int kTileVectors = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 4 : 2;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

/// apply_unary for this instruction set.
void run_unary(const UnaryFunction& function, const float* values, int64_t count, float* out);

/// Runs the epilogue on R rows of V vectors. Row r starts at offset rows[r] + channel of the
/// result. Rows may repeat. With kFew, V is 1 and only `few` lanes are real.
template <int R, int V, bool kFew = false>
HWY_INLINE void finish_vectors(Vec (&tile)[R][V], const int64_t* rows, int64_t channel,
                               Epilogue epilogue, int64_t few = 0) {
  const auto read = [&](const float* from)
                        HWY_ATTR { return kFew ? load_few(from, few) : load(from); };
  HWY_ALIGN float held[R * V * kLanes];
  const auto slot = [](float* values, int r, int v) { return values + (r * V + v) * kLanes; };
  for (const Stage& stage : epilogue) {
    const auto per_channel = [&](int v)
                                 HWY_ATTR { return read(stage.operand + channel + v * kLanes); };
    const auto per_value = [&](int r, int v) HWY_ATTR {
      return read(stage.operand + channel + rows[r] + v * kLanes);
    };
    switch (stage.kind) {
      case Stage::Kind::stream:
        // A group of a convolution may start at a channel that is not aligned.
        if (!kFew && channel % kLanes == 0) {
          float* const target = stage.target + channel;
          CNNSCOPE_EACH_VECTOR hn::Stream(tile[r][v], kFloats, target + rows[r] + v * kLanes);
          break;
        }
        [[fallthrough]];
      case Stage::Kind::store: {
        float* const target = stage.target + channel;
        CNNSCOPE_EACH_VECTOR {
          store_up_to(tile[r][v], kFew ? few : kLanes, target + rows[r] + v * kLanes);
        }
        break;
      }
      case Stage::Kind::add_channel:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Add(tile[r][v], per_channel(v));
        break;
      case Stage::Kind::scale_channel:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Mul(tile[r][v], per_channel(v));
        break;
      case Stage::Kind::divide_channel:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Div(tile[r][v], per_channel(v));
        break;
      case Stage::Kind::leak_channel:
        CNNSCOPE_EACH_VECTOR {
          const Vec x = tile[r][v];
          tile[r][v] = hn::IfThenElse(x > zeros(), x, x * per_channel(v));
        }
        break;
      case Stage::Kind::add:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Add(tile[r][v], per_value(r, v));
        break;
      case Stage::Kind::multiply:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Mul(tile[r][v], per_value(r, v));
        break;
      case Stage::Kind::hold:
        CNNSCOPE_EACH_VECTOR store(tile[r][v], slot(held, r, v));
        // Or GCC keeps the copy in registers, and then spills the tile in every stage.
        asm volatile("" : : "r"(held) : "memory");
        break;
      case Stage::Kind::add_held:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Add(tile[r][v], load(slot(held, r, v)));
        break;
      case Stage::Kind::multiply_held:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hn::Mul(tile[r][v], load(slot(held, r, v)));
        break;
      case Stage::Kind::clamp: {
        const Vec low = splat(stage.function.a);
        CNNSCOPE_EACH_VECTOR tile[r][v] = at_least(tile[r][v], low);
        if (stage.function.b == std::numeric_limits<float>::infinity()) break;
        const Vec high = splat(stage.function.b);
        CNNSCOPE_EACH_VECTOR tile[r][v] = at_most(tile[r][v], high);
        break;
      }
      case Stage::Kind::gate: {
        const Vec low = splat(stage.function.a);
        const Vec high = splat(stage.function.b);
        CNNSCOPE_EACH_VECTOR {
          const Vec key = per_value(r, v);
          tile[r][v] = hn::IfThenElseZero(hn::And(hn::Gt(key, low), hn::Lt(key, high)), tile[r][v]);
        }
        break;
      }
      case Stage::Kind::swish:
        CNNSCOPE_EACH_VECTOR tile[r][v] = swish(tile[r][v]);
        break;
      case Stage::Kind::hard_swish:
        CNNSCOPE_EACH_VECTOR tile[r][v] = hard_swish(tile[r][v]);
        break;
      case Stage::Kind::sigmoid:
        CNNSCOPE_EACH_VECTOR tile[r][v] = sigmoid(tile[r][v]);
        break;
      case Stage::Kind::function: {
        HWY_ALIGN float spilled[R * V * kLanes];
        CNNSCOPE_EACH_VECTOR store(tile[r][v], slot(spilled, r, v));
        run_unary(stage.function, spilled, R * V * kLanes, spilled);
        CNNSCOPE_EACH_VECTOR tile[r][v] = load(slot(spilled, r, v));
        break;
      }
    }
  }
}

/// Calls `visit` with the address of each array that the epilogue reads or writes through the
/// cache.
template <class Visit>
HWY_INLINE void for_each_array(Epilogue epilogue, const Visit& visit) {
  for (const Stage& stage : epilogue) {
    const float* array = stage.kind == Stage::Kind::store ? stage.target : stage.operand;
    if (array && !stage.per_channel()) visit(reinterpret_cast<uintptr_t>(array));
  }
}

/// Fetches the lines that the epilogue will touch for N vectors of the result from `offset` on.
template <int N>
HWY_INLINE void prefetch_results(Epilogue epilogue, int64_t offset) {
  for_each_array(epilogue, [offset](uintptr_t array)
                               HWY_ATTR { prefetch_run(array + offset * 4, N * kLanes); });
}

/// The rare tile that the channels do not fill, one column of vectors at a time.
template <int R>
HWY_NOINLINE void finish_ragged(const float* values, int64_t stride, const int64_t* rows,
                                int64_t channel, int64_t width, Epilogue epilogue) {
  for (int64_t done = 0; done < width; done += kLanes) {
    Vec column[R][1];
    CNNSCOPE_UNROLL
    for (int r = 0; r < R; ++r) column[r][0] = load(values + r * stride + done);
    if (width - done >= kLanes) {
      finish_vectors(column, rows, channel + done, epilogue);
    } else {
      finish_vectors<R, 1, true>(column, rows, channel + done, epilogue, width - done);
    }
  }
}

template <int R, int V>
HWY_INLINE void finish_spilled(Vec (&tile)[R][V], const int64_t* rows, int64_t channel,
                               int64_t width, Epilogue epilogue) {
  HWY_ALIGN float spilled[R * V * kLanes];
  CNNSCOPE_EACH_VECTOR store(tile[r][v], spilled + (r * V + v) * kLanes);
  finish_ragged<R>(spilled, V * kLanes, rows, channel, width, epilogue);
}

/// Runs the epilogue on a tile whose first `width` channels are real.
template <int R, int V>
HWY_INLINE void finish_tile(Vec (&tile)[R][V], const int64_t* rows, int64_t channel, int64_t width,
                            Epilogue epilogue) {
  if (HWY_LIKELY(width >= V * kLanes)) return finish_vectors(tile, rows, channel, epilogue);
  finish_spilled(tile, rows, channel, width, epilogue);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
