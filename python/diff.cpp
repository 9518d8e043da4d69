#include "cnnscope/diff.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

struct BoundSubject {
  DiffSubject subject;
};

BoundSubject subject_of_arrays(const std::string& name,
                               const std::vector<std::pair<std::string, nb::object>>& arrays) {
  Recording recording{name};
  for (const auto& [key, array] : arrays) recording.arrays.push_back({key, to_tensor(array)});
  return {recording};
}

}  // namespace

void bind_diff(nb::module_& module) {
  module.attr("DIFF_TOLERANCE") = kDiffTolerance;
  nb::class_<BoundSubject>(module, "DiffSubject")
      .def_static(
          "file",
          [](const std::filesystem::path& path) { return BoundSubject{load_diff_subject(path)}; },
          Unlocks())
      .def_static("model", [](const Model& model) { return BoundSubject{model}; })
      .def_static("arrays", subject_of_arrays);

  nb::class_<DiffTable>(module, "DiffTable")
      .def_ro("heading", &DiffTable::heading)
      .def_ro("columns", &DiffTable::columns)
      .def_ro("rows", &DiffTable::rows)
      .def_ro("unpaired", &DiffTable::unpaired)
      .def_ro("verdict", &DiffTable::verdict);

  bind_drawable<Diff>(module, "Diff")
      .def(
          "__init__",
          [](Diff* self, const BoundSubject& a, const BoundSubject& b,
             const std::vector<Input>& inputs, const RunOptions& options, double tolerance,
             const std::string& preprocess_b, const std::string& layer,
             const std::map<std::string, std::string>& pair, nb::handle progress) {
            const auto listener = [tell = progress_for(progress)](std::string_view, int64_t done,
                                                                  int64_t total) {
              tell(done, total);
            };
            const Unlocked unlocked;
            new (self) Diff(diff(a.subject, b.subject, inputs,
                                 {options, tolerance, preprocess_b, layer, pair, listener}));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg().none())
      .def_ro("preprocessing", &Diff::preprocessing)
      .def_ro("notes", &Diff::notes)
      .def("table", &Diff::table)
      .def("text", &Diff::text)
      .def("json", &Diff::json)
      .def(
          "difference", [](const Diff& self) { return to_array(self.difference()); },
          nb::rv_policy::reference);
}

}  // namespace cnnscope::python
