#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "arrays.h"

namespace cnnscope::python {

namespace nb = nanobind;

/// Text from a file, which need not be valid UTF-8.
nb::str to_text(std::string_view text);

void bind_model(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_keras_listing(nb::module_& module);
void bind_sheet(nb::module_& module);
void bind_viewer(nb::module_& module);
void bind_summary(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_diff(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_scan(nb::module_& module);

}  // namespace cnnscope::python
