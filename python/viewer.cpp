#include "cnnscope/viewer.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace cnnscope::python {

void bind_viewer(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Report>(module, "Report")
      .def_ro("html", &Report::html)
      .def_ro("thinned", &Report::thinned)
      .def("save", &Report::save, Unlocked());
  module.def(
      "report",
      [](const Model& model, const std::vector<Input>& inputs, const RunOptions& options,
         const std::filesystem::path& labels, double megabytes) {
        return Viewer(model, inputs, {options, labels}).report(megabytes);
      },
      Unlocked());
}

}  // namespace cnnscope::python
