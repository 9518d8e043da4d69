#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "formats/keras/keras.h"

namespace cnnscope::python {

void bind_keras_listing(nb::module_& module) {
  module.def("keras_supported", [] {
    std::vector<std::pair<std::string, std::vector<std::string>>> groups;
    for (keras::SupportedGroup& group : keras::supported()) {
      groups.emplace_back(std::move(group.title), std::move(group.names));
    }
    return groups;
  });
}

}  // namespace cnnscope::python
