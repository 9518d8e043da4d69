#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "cnnscope/tensor.h"

namespace cnnscope::python {

namespace nb = nanobind;

using FloatArray = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using NumpyArray = nb::ndarray<nb::numpy>;

/// Shares the array's memory.
Tensor to_tensor(const FloatArray& array);
/// Shares the tensor's memory. The array's axis i is the tensor's axis order[i].
NumpyArray to_array(const Tensor& tensor, const Axes& order = {});
/// Text from a file, which need not be valid UTF-8.
nb::str to_text(std::string_view text);

void bind_model(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_keras_listing(nb::module_& module);
void bind_sheet(nb::module_& module);
void bind_viewer(nb::module_& module);
void bind_summary(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_ops(nb::module_& module);

}  // namespace cnnscope::python
