#include "cnnscope/sheet.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "cnnscope/model.h"
#include "core/threads.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

/// A sheet, and the thread count of the run that it came from.
struct ThreadedSheet {
  Sheet sheet;
  int threads;
};

ThreadedSheet draw_sheet(const Job& job, const LayerValues& layer, const std::string& layout,
                         const std::string& normalize, const std::string& cmap, bool bare,
                         std::optional<int64_t> slice, int64_t item) {
  const Unlocked unlocked;
  const ThreadScope threads(job.threads());
  return {Sheet(layer, {layout, normalize, cmap, bare, slice, false, job.batch(), item}),
          job.threads()};
}

std::string encode_sheet(const ThreadedSheet& self) {
  const Unlocked unlocked;
  const ThreadScope threads(self.threads);
  return self.sheet.png();
}

void save_sheet(const ThreadedSheet& self, const std::filesystem::path& path) {
  const Unlocked unlocked;
  const ThreadScope threads(self.threads);
  self.sheet.save(path);
}

}  // namespace

void bind_sheet(nb::module_& module) {
  using Self = const ThreadedSheet&;
  nb::class_<ThreadedSheet>(module, "Sheet")
      .def_prop_ro("height", [](Self self) { return self.sheet.height(); })
      .def_prop_ro("width", [](Self self) { return self.sheet.width(); })
      .def_prop_ro("dead", [](Self self) { return self.sheet.facts().dead; })
      .def_prop_ro("constant", [](Self self) { return self.sheet.facts().constant; })
      .def("png",
           [](Self self) {
             const std::string file = encode_sheet(self);
             return nb::bytes(file.data(), file.size());
           })
      .def("save", save_sheet);
  module.def("draw_sheet", draw_sheet, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace cnnscope::python
