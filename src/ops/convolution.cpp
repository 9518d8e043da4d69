#include "ops/convolution.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "ops/movement.h"
#include "ops/strided.h"
#include "ops/window_grid.h"

namespace cnnscope::prim {
namespace {

/// One PreparedConvolution for each phase. `kernel` is null where it is computed.
std::vector<PreparedConvolution> prepare_phases(const Convolution::Parameters& p, const Site& site,
                                                ConstantPtr kernel, Usage usage) {
  if (kernel && usage == Usage::once) kernel = Constant::for_one_use(kernel);
  const Shape& input = site.inputs[0];
  const Shape strides = permuted(strides_of(site.inputs[1]), p.kernel_order);
  const size_t spatial = p.window.size();
  std::array<int64_t, 3> tap_strides = {};
  std::copy_n(strides.begin(), spatial, tap_strides.end() - spatial);

  kernels::Convolution convolution{
      {}, p.groups, input.back() / p.groups, site.output.back() / p.groups};
  kernels::WeightView weights;
  if (kernel) weights.data = kernel->bytes();
  weights.input_stride = strides[p.transposed ? spatial + 1 : spatial];
  weights.output_stride = strides[p.transposed ? spatial : spatial + 1];
  weights.group_stride =
      strides[spatial + 1] * (p.transposed ? convolution.inputs : convolution.outputs);

  std::vector<PreparedConvolution> prepared;
  for (Phase& phase : p.transposed ? transposed_phases(p.window, input, site.output)
                                   : std::vector{forward_phase(p.window, input, site.output)}) {
    convolution.grid = std::move(phase.grid);
    weights.taps.clear();
    for (const int64_t z : phase.taps[0]) {
      for (const int64_t y : phase.taps[1]) {
        for (const int64_t x : phase.taps[2]) {
          weights.taps.push_back(z * tap_strides[0] + y * tap_strides[1] + x * tap_strides[2]);
        }
      }
    }
    prepared.emplace_back(convolution, weights, kernel, usage, p.method);
  }
  return prepared;
}

/// A convolution too: the side that the window steps over is its kernel, the batch its channels,
/// and stride and dilation change places.
ValueId kernel_gradient(const Convolution::Parameters& p, Backward& backward) {
  const Site& site = backward.site;
  const Shape& large = p.transposed ? site.output : site.inputs[0];
  const Shape& small = p.transposed ? site.inputs[0] : site.output;
  const Shape kernel = permuted(site.inputs[1], p.kernel_order);
  const int spatial = static_cast<int>(p.window.size());
  const int64_t batch = element_count(large, 0, rank_of(large) - 1 - spatial);
  const auto shaped = [&](int64_t first, const Shape& around, std::initializer_list<int64_t> last) {
    Shape shape = {first};
    shape.insert(shape.end(), around.end() - 1 - spatial, around.end() - 1);
    shape.insert(shape.end(), last);
    return shape;
  };
  const int64_t group_width = kernel[spatial];
  Axes exchange = identity_order(spatial + 3);
  std::swap(exchange.front(), exchange.back());
  const Shape image_shape = shaped(group_width, large, {p.groups * batch});
  ValueId image = p.transposed ? backward.incoming : backward.inputs[0];
  image = backward.apply<Reshape>({image}, shaped(batch, large, {p.groups, group_width}));
  image = backward.apply<Reshape>({backward.apply<Transpose>({image}, exchange)}, image_shape);
  const ValueId weights =
      backward.apply<Reshape>({p.transposed ? backward.inputs[0] : backward.incoming},
                              shaped(batch, small, {small.back()}));

  const Axes first_to_inputs = move_axis_order(spatial + 2, 0, spatial);
  Window window = p.window;
  for (int i = 0; i < spatial; ++i) {
    window[i].size = small[i + 1];
    std::swap(window[i].stride, window[i].dilation);
  }
  window = fitted_between(window, image_shape, permuted(kernel, inverse_order(first_to_inputs)));
  const ValueId sums = backward.apply<Convolution>(
      {image, weights}, Convolution::Parameters{window, p.groups, false, first_to_inputs});
  return backward.apply<Transpose>({sums},
                                   permuted(first_to_inputs, inverse_order(p.kernel_order)));
}

}  // namespace

Shape Convolution::output_shape(std::span<const Shape> inputs) const {
  const Shape& x = inputs[0];
  if (x.empty()) fail("the input has no channel axis");
  Shape output = p_.window.empty() ? x : windowed_shape(p_.window, x, p_.transposed);
  const Shape kernel = permuted(inputs[1], p_.kernel_order);
  if (element_count(kernel) == 0) fail("the kernel {} is empty", to_string(kernel));
  if (p_.groups < 1 || kernel.back() % p_.groups != 0) {
    fail("the kernel's {} filters do not divide into {} groups", kernel.back(), p_.groups);
  }
  const int64_t wide = kernel.end()[-2] * p_.groups;
  const int64_t expected = p_.transposed ? kernel.back() : wide;
  if (x.back() != expected) {
    fail("the input has {} channels, but the kernel {} takes {}", x.back(), to_string(kernel),
         expected);
  }
  output.back() = p_.transposed ? wide : kernel.back();
  return output;
}

Kernel Convolution::prepare(const Site& site, std::span<const ConstantPtr> constants,
                            Usage usage) const {
  return [phases = prepare_phases(p_, site, constants[1], constants[1] ? usage : Usage::once),
          computed = !constants[1]](auto inputs, auto epilogue, Tensor&) {
    const auto run = [&](int64_t i) {
      if (computed) return phases[i].run_with(inputs[1].data(), inputs[0].data(), epilogue);
      phases[i].run(inputs[0].data(), epilogue);
    };
    // Phases that are too small to share out may be worth a thread each.
    const int64_t count = std::ssize(phases);
    if (count > 1 && kernels::useful_threads(phases[0].convolution()) <
                         kernels::useful_threads(phases[0].convolution(), count)) {
      return parallel_for(count, run);
    }
    for (int64_t i = 0; i < count; ++i) run(i);
  };
}

std::optional<WindowAxis> Convolution::row_window(const Site& site, Usage usage) const {
  if (p_.transposed || !prepare_phases(p_, site, nullptr, usage)[0].has_parts()) return {};
  return p_.window.empty() ? WindowAxis{} : p_.window[0];
}

StripKernel Convolution::prepare_strips(const Site& site, std::span<const ConstantPtr> constants,
                                        Usage usage) const {
  return [this, whole = prepare_phases(p_, site, constants[1], usage)[0],
          positions = element_count(site.output, 2, rank_of(site.output) - 1)](
             auto inputs, auto strip, auto epilogue) {
    whole.run_part(strip_grid(whole.convolution().grid, p_.window.size(), positions, strip),
                   inputs[0], epilogue);
  };
}

std::optional<ValueId> Convolution::gradient(Backward& backward, int input) const {
  if (input != 0) return kernel_gradient(p_, backward);
  const Site& site = backward.site;
  Parameters adjoint = p_;
  adjoint.transposed = !p_.transposed;
  if (adjoint.transposed) adjoint.window = fitted_between(p_.window, site.inputs[0], site.output);
  return backward.apply<Convolution>({backward.incoming, backward.inputs[1]}, adjoint);
}

int64_t Convolution::multiply_adds(const Site& site) const {
  // Each weight is used once at each position of the side that the window steps over.
  const Shape& side = p_.transposed ? site.inputs[0] : site.output;
  return element_count(side, 0, rank_of(side) - 1) * element_count(site.inputs[1]);
}

Box Convolution::reads(const Site& site, int input, const Box& box) const {
  if (input != 0) return whole_box(site.inputs[input]);
  Box result = windowed_reads(p_.window, box, p_.transposed);
  const int64_t inputs = site.inputs[0].back() / p_.groups;
  const int64_t outputs = site.output.back() / p_.groups;
  result.back() = box.back().mapped([&](Interval i) {
    if (p_.groups == 1) return Interval::all();
    return Interval{floor_div(i.first, outputs) * inputs,
                    (floor_div(i.last, outputs) + 1) * inputs - 1};
  });
  return result;
}

Shape MatMul::output_shape(std::span<const Shape> inputs) const {
  const Shape& a = inputs[0];
  const Shape& b = inputs[1];
  if (a.size() < 2 || a.size() != b.size() || !std::equal(a.begin(), a.end() - 2, b.begin()) ||
      a.back() != b.end()[-2]) {
    fail("cannot multiply matrices of shapes {} and {}", to_string(a), to_string(b));
  }
  Shape output = a;
  output.back() = b.back();
  return output;
}

Kernel MatMul::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  const int64_t m = site.output.end()[-2];
  const int64_t k = site.inputs[0].back();
  const int64_t n = site.output.back();
  if (k == 0) return [](auto, auto, Tensor& out) { fill(out, 0); };
  const PreparedConvolution product({forward_phase({}, {m, k}, {m, n}).grid, 1, k, n},
                                    {.input_stride = n}, nullptr, Usage::once);
  return [=](auto inputs, auto, Tensor& out) {
    parallel_for(out.size() / (m * n), [&](int64_t i) {
      const kernels::Stage store{.target = out.data() + i * m * n};
      product.run_with(inputs[1].data() + i * k * n, inputs[0].data() + i * m * k, {&store, 1});
    });
  };
}

std::optional<ValueId> MatMul::gradient(Backward& backward, int input) const {
  const int rank = rank_of(backward.site.output);
  const ValueId other = backward.apply<Transpose>({backward.inputs[1 - input]},
                                                  move_axis_order(rank, rank - 1, rank - 2));
  if (input == 0) return backward.apply<MatMul>({backward.incoming, other});
  return backward.apply<MatMul>({other, backward.incoming});
}

int64_t MatMul::multiply_adds(const Site& site) const {
  return element_count(site.output) * site.inputs[0].back();
}

Box MatMul::reads(const Site&, int input, const Box& box) const {
  Box result = box;
  result.end()[input == 0 ? -1 : -2] = Interval::all();
  return result;
}

}  // namespace cnnscope::prim
