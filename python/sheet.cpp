#include "cnnscope/sheet.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "cnnscope/model.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

Sheet draw_sheet(const Job& job, const LayerValues& layer, const std::string& layout,
                 const std::string& normalize, const std::string& cmap, bool bare,
                 std::optional<int64_t> slice, int64_t item, const std::vector<int64_t>& channels,
                 std::optional<int64_t> columns) {
  const Unlocked unlocked;
  const ThreadScope threads(job.threads());
  return Sheet(layer,
               {layout, normalize, cmap, bare, slice, false, job.batch(), item, channels, columns});
}

}  // namespace

void bind_sheet(nb::module_& module) {
  using Self = const Sheet&;
  bind_drawable<Sheet>(module, "Sheet")
      .def_prop_ro("height", [](Self self) { return self.height(); })
      .def_prop_ro("width", [](Self self) { return self.width(); })
      .def_prop_ro("dead", [](Self self) { return self.facts().dead; })
      .def_prop_ro("constant", [](Self self) { return self.facts().constant; });
  module.def("draw_sheet", draw_sheet, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace cnnscope::python
