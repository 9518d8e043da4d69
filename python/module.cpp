#include "bindings.h"
#include "cnnscope/error.h"
#include "unlocked.h"

namespace cnnscope::python {

nb::str to_text(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

namespace {

/// Makes the Python class for an error type, and translates that type into it.
template <class Kind>
nb::handle bind_error(nb::module_& module, const char* name, nb::handle bases, const char* doc) {
  PyObject* type = PyErr_NewExceptionWithDoc((std::string("cnnscope.") + name).c_str(), doc,
                                             bases.ptr(), nullptr);
  module.attr(name) = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind& error) {
          PyErr_SetObject(static_cast<PyObject*>(python_type), to_text(error.what()).ptr());
        }
      },
      type);
  return type;
}

}  // namespace
}  // namespace cnnscope::python

NB_MODULE(_core, module) {
  using namespace cnnscope::python;
  module.attr("__version__") = CNNSCOPE_VERSION;
  const nb::handle error =
      bind_error<cnnscope::Error>(module, "Error", PyExc_ValueError, "An input cannot be used.");
  bind_error<cnnscope::UsageError>(module, "UsageError", error, "The request itself is wrong.");
  // Daemon threads, notebooks and the fork hooks all hold objects until the process ends.
  nb::set_leak_warnings(false);
  import_numpy();
  guard_forks();
  guard_exit();
  bind_model(module);
  bind_predict(module);
  bind_explain(module);
  bind_sheet(module);
  bind_viewer(module);
  bind_serve(module);
  bind_summary(module);
  bind_diff(module);
  bind_ops(module);
  bind_scan(module);
}
