#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "arrays.h"
#include "cnnscope/figure.h"
#include "unlocked.h"

namespace cnnscope::python {

namespace nb = nanobind;

/// Text from a file, which need not be valid UTF-8.
nb::str to_text(std::string_view text);

template <class Items, class Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

/// A class for a Figure, or for a result that `draw` and `save` take, with `png`, `svg` and `save`.
template <class Result>
nb::class_<Result> bind_drawable(nb::module_& module, const char* name) {
  constexpr bool kIsFigure = std::is_base_of_v<Figure, Result>;
  const auto encoded = [](const Result& self, int threads, std::string (Figure::*format)() const) {
    const Unlocked unlocked;
    const ThreadScope scope(threads);
    if constexpr (kIsFigure) {
      return (self.*format)();
    } else {
      return (draw(self).*format)();
    }
  };
  return nb::class_<Result>(module, name)
      .def("png",
           [encoded](const Result& self, int threads) {
             const std::string file = encoded(self, threads, &Figure::png);
             return nb::bytes(file.data(), file.size());
           })
      .def("svg", [encoded](const Result& self,
                            int threads) { return to_text(encoded(self, threads, &Figure::svg)); })
      .def("save", [](const Result& self, const std::filesystem::path& path, int threads) {
        const Unlocked unlocked;
        const ThreadScope scope(threads);
        if constexpr (kIsFigure) {
          self.save(path);
        } else if constexpr (requires { numbers_of(self); }) {
          save(self, path);
        } else {
          draw(self).save(path);
        }
      });
}

void bind_model(nb::module_& module);
void bind_predict(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_sheet(nb::module_& module);
void bind_viewer(nb::module_& module);
void bind_serve(nb::module_& module);
void bind_summary(nb::module_& module);
void bind_diff(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_scan(nb::module_& module);

}  // namespace cnnscope::python
