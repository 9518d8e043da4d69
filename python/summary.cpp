#include "cnnscope/summary.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {

void bind_summary(nb::module_& module) {
  nb::class_<SummaryTable>(module, "SummaryTable")
      .def_ro("heading", &SummaryTable::heading)
      .def_ro("columns", &SummaryTable::columns)
      .def_ro("rows", &SummaryTable::rows)
      .def_ro("footing", &SummaryTable::footing);

  nb::class_<Summary>(module, "Summary")
      .def("__init__",
           [](Summary* self, const Model& model, const RunOptions& options,
              const std::vector<std::string>& layers, bool profile) {
             const Unlocked unlocked;
             new (self) Summary(model.summary({options, layers, profile}));
           })
      .def_ro("warnings", &Summary::warnings)
      .def("table", &Summary::table)
      .def("text", &Summary::text)
      .def("json", &Summary::json)
      .def("csv", &Summary::csv);

  module.def("receptive_field", [](const Model& model, const std::string& layer, const Shape& at,
                                   int64_t channel, const Shape& size, const std::string& input) {
    const Unlocked unlocked;
    const PixelBox box = model.receptive_field({layer, at, channel, size, input});
    return std::pair(box.start, box.stop);
  });
}

}  // namespace cnnscope::python
