#include "cnnscope/viewer.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {

void bind_viewer(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def_ro("html", &Report::html)
      .def_ro("thinned", &Report::thinned)
      .def("save", &Report::save, Unlocks());
  module.def(
      "report",
      [](const Model& model, const std::vector<Input>& inputs, const RunOptions& options,
         const LabelSource& labels, double megabytes) {
        return Viewer(model, inputs, {options, labels}).report(megabytes);
      },
      Unlocks());
}

}  // namespace cnnscope::python
