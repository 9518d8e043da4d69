#include "cnnscope/predict.h"

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

std::vector<Predicted> predict_all(const Model& model, const std::vector<Input>& inputs,
                                   const RunOptions& run, const LabelSource& labels,
                                   std::optional<double> threshold) {
  const Unlocked unlocked;
  std::vector<Predicted> results;
  predict(model, inputs, {run, labels, threshold},
          [&](const Predicted& result, int64_t) { results.push_back(result); });
  return results;
}

nb::object array_or_none(const Tensor& values) { return values ? to_array(values) : nb::none(); }

}  // namespace

void bind_predict(nb::module_& module) {
  using Self = const Predicted&;
  bind_drawable<Predicted>(module, "Predicted")
      .def_prop_ro("failure", [](Self self) { return to_text(self.failure); })
      .def("before",
           [](Self self) {
             return self.before ? std::optional(Predicted{self.input, self.item, {}, *self.before})
                                : std::nullopt;
           })
      .def("json", &Predicted::json)
      .def("text", [](Self self) { return list_of(self.lines(), to_text); })
      .def("mask", [](Self self) { return array_or_none(mask_of(self.answer)); })
      .def("picture", [](Self self) { return array_or_none(self.answer.picture); })
      .def("values",
           [](Self self) {
             nb::dict by_name;
             for (const OutputValues& output : self.answer.values)
               by_name[to_text(output.layer)] = to_array(output.values, {}, Access::read_only);
             return by_name;
           })
      .def_prop_ro("notes", [](Self self) { return self.answer.notes; });
  module.def("predict", predict_all, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace cnnscope::python
