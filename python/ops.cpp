#include "cnnscope/ops.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "cnnscope/error.h"
#include "unlocked.h"

// Every function takes its arrays, and then its options as one tuple in the order of the struct's
// fields. That costs less than an object for each call.
namespace cnnscope::python {
namespace {

using Array = nb::handle;
using Options = const nb::tuple&;
/// An array or None.
using Bias = const std::optional<nb::handle>&;

int64_t whole_number(nb::handle value, const char* name) {
  int64_t number = 0;
  if (!PyIndex_Check(value.ptr()) || !nb::try_cast(value, number)) {
    throw UsageError(fmt::format("{} takes whole numbers, not {}", name, nb::repr(value).c_str()));
  }
  return number;
}

bool is_list(nb::handle value) {
  return !PyLong_Check(value.ptr()) && nb::hasattr(value, "__len__");
}

/// None, a number, or a sequence of numbers.
Shape whole_numbers(nb::handle value, const char* name) {
  if (value.is_none()) return {};
  if (!is_list(value)) return {whole_number(value, name)};
  Shape numbers;
  for (const nb::handle item : value) numbers.push_back(whole_number(item, name));
  return numbers;
}

/// A name, a number, or for each axis a number or a pair.
ops::Padding padding_of(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
  ops::Padding padding(Shape{}, Shape{});
  const auto add_axis = [&](nb::handle item) {
    const Shape ends = whole_numbers(item, "padding");
    if (ends.empty() || ends.size() > 2) {
      throw UsageError(
          fmt::format("an axis's padding is a number or a pair, not {}", nb::repr(item).c_str()));
    }
    padding.before.push_back(ends.front());
    padding.after.push_back(ends.back());
  };
  if (is_list(value)) {
    for (const nb::handle item : value) add_axis(item);
  } else {
    add_axis(value);
  }
  return padding;
}

ops::ConvOptions conv_options(Options o) {
  return {whole_numbers(o[0], "strides"), padding_of(o[1]), whole_numbers(o[2], "dilation"),
          whole_number(o[3], "groups"), nb::cast<int>(o[4])};
}

ops::PoolOptions pool_options(Options o) {
  return {whole_numbers(o[0], "size"),
          whole_numbers(o[1], "strides"),
          padding_of(o[2]),
          whole_numbers(o[3], "dilation"),
          nb::cast<bool>(o[4]),
          nb::cast<bool>(o[5]),
          nb::cast<int>(o[6])};
}

ops::UpsampleOptions upsample_options(Options o) {
  return {whole_numbers(o[0], "size"), whole_numbers(o[1], "axes"), nb::cast<std::string>(o[2]),
          nb::cast<int>(o[3])};
}

ops::ShuffleOrder shuffle_order(std::string_view name) {
  if (name == "tensorflow") return ops::ShuffleOrder::tensorflow;
  if (name == "pytorch") return ops::ShuffleOrder::pytorch;
  throw UsageError(fmt::format("there is no order '{}'. Use tensorflow or pytorch", name));
}

Tensor bias_of(Bias bias) { return bias ? to_tensor(*bias) : Tensor(); }

nb::object converted(Tensor tensor) { return to_array(std::move(tensor)); }
nb::object converted(const ops::Pooled& pooled) {
  return nb::make_tuple(converted(pooled.values), converted(pooled.switches));
}
nb::object converted(const ops::SparseMatrix& m) {
  return nb::make_tuple(converted(m.values), converted(m.indices), converted(m.starts), m.rows,
                        m.columns);
}
nb::object converted(const ops::Solution& s) {
  return nb::make_tuple(converted(s.x), s.residual, s.converged, s.undetermined, s.error, s.exact,
                        s.method, s.iterations);
}

/// Calls an operator without the interpreter's lock.
template <class Function, class... Arguments>
nb::object call_unlocked(Function function, const Arguments&... arguments) {
  return converted([&] {
    const Unlocked unlocked;
    return function(arguments...);
  }());
}

void bind_convolutions(nb::module_& m) {
  for (const auto& [name, function] :
       {std::pair{"conv", &ops::conv}, {"depthwise_conv", &ops::depthwise_conv}}) {
    m.def(name, [function = function](Array x, Array kernel, Bias bias, Options o) {
      return call_unlocked(function, to_tensor(x), to_tensor(kernel), conv_options(o),
                           bias_of(bias));
    });
  }
  m.def("pointwise_conv", [](Array x, Array kernel, Bias bias, int threads) {
    return call_unlocked(ops::pointwise_conv, to_tensor(x), to_tensor(kernel), bias_of(bias),
                         threads);
  });
  m.def("separable_conv", [](Array x, Array first, Array second, Bias bias, Options o) {
    return call_unlocked(ops::separable_conv, to_tensor(x), to_tensor(first), to_tensor(second),
                         conv_options(o), bias_of(bias));
  });
  m.def("conv_transpose", [](Array x, Array kernel, Bias bias, Options o, Options size) {
    const ops::TransposedSize asked{whole_numbers(size[0], "output_shape"),
                                    whole_numbers(size[1], "output_padding")};
    return call_unlocked(ops::conv_transpose, to_tensor(x), to_tensor(kernel), conv_options(o),
                         asked, bias_of(bias));
  });
  m.def("conv_matrix", [](Array kernel, nb::handle shape, Options o) {
    return call_unlocked(ops::conv_matrix, to_tensor(kernel), whole_numbers(shape, "input_shape"),
                         conv_options(o));
  });
  m.def("deconvolve", [](Array y, Array kernel, nb::handle shape, Options o, double regularization,
                         double tolerance, int iterations) {
    return call_unlocked(ops::deconvolve, to_tensor(y), to_tensor(kernel),
                         whole_numbers(shape, "input_shape"), conv_options(o),
                         ops::SolveOptions{regularization, tolerance, iterations});
  });
  m.def("estimate_kernel", [](Array x, Array y, nb::handle size, Options o, double regularization) {
    return call_unlocked(ops::estimate_kernel, to_tensor(x), to_tensor(y),
                         whole_numbers(size, "size"), conv_options(o), regularization);
  });
}

template <class Function>
auto pooling(Function function) {
  return [function](Array x, Options o) {
    return call_unlocked(function, to_tensor(x), pool_options(o));
  };
}

auto upsampling(decltype(&ops::upsample) function) {
  return [function](Array x, Options o) {
    return call_unlocked(function, to_tensor(x), upsample_options(o));
  };
}

auto unpooling(decltype(&ops::nearest_unpool) function) {
  return [function](Array x, nb::handle size, int threads) {
    return call_unlocked(function, to_tensor(x), whole_numbers(size, "size"), threads);
  };
}

auto shuffling(decltype(&ops::pixel_shuffle) function) {
  return [function](Array x, nb::handle size, std::string_view order, int threads) {
    return call_unlocked(function, to_tensor(x), whole_numbers(size, "size"), shuffle_order(order),
                         threads);
  };
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_convolutions(module);
  module.def("max_pool", pooling(ops::max_pool))
      .def("max_pool_with_switches", pooling(ops::max_pool_with_switches))
      .def("average_pool", pooling(ops::average_pool))
      .def("upsample", upsampling(ops::upsample))
      .def("upsample_adjoint", upsampling(ops::upsample_adjoint))
      .def("nearest_unpool", unpooling(ops::nearest_unpool))
      .def("bed_of_nails_unpool", unpooling(ops::bed_of_nails_unpool))
      .def("pixel_shuffle", shuffling(ops::pixel_shuffle))
      .def("pixel_unshuffle", shuffling(ops::pixel_unshuffle));
  module.def("max_unpool", [](Array x, Array switches, Options o) {
    return call_unlocked(ops::max_unpool, to_tensor(x), to_tensor(switches, DType::int32),
                         pool_options(o), whole_numbers(o[7], "output_shape"));
  });
  module.def("average_pool_adjoint", [](Array y, Options o) {
    return call_unlocked(ops::average_pool_adjoint, to_tensor(y), pool_options(o),
                         whole_numbers(o[7], "output_shape"));
  });
}

}  // namespace cnnscope::python
