#pragma once

#include <nanobind/nanobind.h>

#include "cnnscope/tensor.h"

// Arrays cross through NumPy's own C interface. The general protocols take a microsecond each way,
// which is longer than an operator runs on a small array.
namespace cnnscope::python {

/// Must be called once, before the others.
void import_numpy();

/// Shares the memory of a dense array of that type, and converts any other real numbers.
Tensor to_tensor(nanobind::handle values, DType type = DType::float32);

enum class Access { writable, read_only };

/// Shares the tensor's memory. The array's axis i is the tensor's axis order[i].
nanobind::object to_array(Tensor tensor, const Axes& order = {}, Access access = Access::writable);

}  // namespace cnnscope::python
