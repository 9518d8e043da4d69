#include "formats/onnx/onnx.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace cnnscope::python {

void bind_onnx(nb::module_& module) { module.def("onnx_operators", onnx::supported_operators); }

}  // namespace cnnscope::python
