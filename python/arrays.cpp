#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <fmt/format.h>
#include <algorithm>

#include "cnnscope/error.h"

namespace cnnscope::python {
namespace {

namespace nb = nanobind;

int numpy_type(DType type) { return type == DType::int32 ? NPY_INT32 : NPY_FLOAT32; }

nb::object checked(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object dense_array(nb::handle values, int type) {
  if (PyArray_Check(values.ptr()) && PyArray_TYPE(as_array(values)) == type &&
      PyArray_ISCARRAY_RO(as_array(values))) {
    return nb::borrow(values);
  }
  const nb::object array = checked(PyArray_FROM_O(values.ptr()));
  PyArray_Descr* const type_given = PyArray_DESCR(as_array(array));
  if (std::string_view("biuf").find(type_given->kind) == std::string::npos) {
    throw UsageError(
        fmt::format("expected an array of real numbers, not of {}",
                    nb::str(nb::handle(reinterpret_cast<PyObject*>(type_given))).c_str()));
  }
  return checked(PyArray_FROM_OTF(array.ptr(), type, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
}

/// A tensor may be dropped on any thread.
void release_array(PyObject* array) {
  if (!Py_IsInitialized()) return;
  const nb::gil_scoped_acquire locked;
  Py_DECREF(array);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Tensor to_tensor(nb::handle values, DType type) {
  const std::shared_ptr<PyObject> owner(dense_array(values, numpy_type(type)).release().ptr(),
                                        release_array);
  PyArrayObject* array = as_array(owner.get());
  return Tensor::borrow({PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
                        PyArray_DATA(array), owner, type);
}

nb::object to_array(Tensor tensor, const Axes& order, Access access) {
  auto* held = new Tensor(std::move(tensor));
  nb::capsule owner(held, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  Shape shape;
  Shape byte_strides;
  if (!std::ranges::is_sorted(order)) {
    const std::span<const int64_t> stored = held->shape();
    for (const int axis : order) {
      shape.push_back(stored[axis]);
      byte_strides.push_back(element_count(stored.subspan(axis + 1)) * sizeof(float));
    }
  }
  const bool dense = shape.empty();
  nb::object array = checked(
      PyArray_New(&PyArray_Type, held->rank(), (dense ? held->shape() : shape).data(),
                  numpy_type(held->type()), dense ? nullptr : byte_strides.data(), held->data(), 0,
                  access == Access::writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace cnnscope::python
