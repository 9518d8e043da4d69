#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "cnnscope/figure.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

/// Binds `work` as a function of a job, its options and a listener.
template <class Result, class Options>
void bind_long_call(nb::module_& module, const char* name,
                    Result (*work)(const Job&, const Options&)) {
  module.def(
      name,
      [work](const Job& job, Options options, nb::handle listener) {
        options.progress = progress_for(listener);
        const Unlocked unlocked;
        return work(job, options);
      },
      nb::arg(), nb::arg(), nb::arg().none());
}

/// What every result that can be drawn has.
template <class Result>
nb::class_<Result> bind_result(nb::module_& module, const char* name) {
  return bind_drawable<Result>(module, name).def("array", [](const Result& self) {
    return to_array(numbers_of(self));
  });
}

void bind_explanation(nb::module_& module) {
  using Options = ExplainOptions;
  nb::class_<Options>(module, "ExplainOptions")
      .def(nb::init())
      .def_rw("method", &Options::method)
      .def_rw("layer", &Options::layer)
      .def_rw("channels", &Options::channels)
      .def_rw("count", &Options::count, nb::arg().none())
      .def_rw("at", &Options::at)
      .def_rw("class_index", &Options::class_index, nb::arg().none())
      .def_rw("class_name", &Options::class_name, nb::arg().none())
      .def_rw("labels", &Options::labels)
      .def_rw("scores", &Options::scores)
      .def_rw("input", &Options::input)
      .def_rw("smooth", &Options::smooth)
      .def_rw("noise", &Options::noise)
      .def_rw("steps", &Options::steps, nb::arg().none())
      .def_rw("patch", &Options::patch, nb::arg().none())
      .def_rw("step", &Options::step, nb::arg().none())
      .def_rw("score", &Options::score)
      .def("set_rise_masks",
           [](Options& self, nb::handle masks) { self.rise_masks = to_tensor(masks); })
      .def_rw("seed", &Options::seed)
      .def_rw("box", &Options::box, nb::arg().none())
      .def_rw("threshold", &Options::threshold, nb::arg().none())
      .def_rw("region", &Options::region)
      .def_rw("like", &Options::like, nb::arg().none());
  nb::class_<HeatStyle>(module, "HeatStyle")
      .def(nb::init())
      .def_rw("cmap", &HeatStyle::cmap)
      .def_rw("opacity", &HeatStyle::opacity)
      .def("check", &HeatStyle::check);
  nb::class_<Region>(module, "Region")
      .def_ro("first", &Region::first)
      .def_ro("size", &Region::size);
  nb::class_<Unit>(module, "Unit")
      .def_ro("channel", &Unit::channel)
      .def_ro("at", &Unit::at)
      .def_ro("activation", &Unit::activation)
      .def_ro("field", &Unit::field);
  nb::class_<Faithfulness>(module, "Faithfulness",
                           "How faithful a map is: its deletion and insertion scores.")
      .def_ro("deletion", &Faithfulness::deletion,
              "The area under the probability as the top pixels are removed. Lower is better.")
      .def_ro("insertion", &Faithfulness::insertion,
              "The area under the probability as the top pixels are added. Higher is better.")
      .def_ro("random_deletion", &Faithfulness::random_deletion,
              "The deletion score of random maps.")
      .def_ro("random_insertion", &Faithfulness::random_insertion,
              "The insertion score of random maps.")
      .def("__repr__", &Faithfulness::describe);
  using Self = const Explanation&;
  bind_result<Explanation>(module, "Explanation")
      .def_ro("method", &Explanation::method)
      .def_prop_ro("layer", [](Self self) { return to_text(self.layer); })
      .def_prop_ro("target", [](Self self) { return to_text(self.target); })
      .def_ro("class_index", &Explanation::class_index)
      .def_prop_ro("module", [](Self self) { return to_text(self.module); })
      .def_ro("confidence", &Explanation::confidence)
      .def_ro("score", &Explanation::score)
      .def_prop_ro(
          "box", [](Self self) { return self.mark ? std::optional(self.mark->box) : std::nullopt; })
      .def("heat", [](Self self) { return to_array(heat_map(self)); })
      .def_ro("units", &Explanation::units)
      .def_ro("effective_field", &Explanation::effective_field)
      .def_prop_ro("preprocessing", [](Self self) { return self.backdrop.preprocessing; })
      .def_rw("style", &Explanation::style)
      .def_ro("all_zero", &Explanation::all_zero)
      .def_ro("notes", &Explanation::notes);
  bind_long_call(module, "explain", explain);
}

void bind_comparison(nb::module_& module) {
  using All = std::vector<Comparison>;
  nb::class_<Comparison>(module, "Comparison")
      .def_ro("explanations", &Comparison::explanations)
      .def_ro("notes", &Comparison::notes)
      .def_prop_ro("failure", [](const Comparison& self) { return to_text(self.failure); });
  bind_drawable<Figure>(module, "Figure");
  module.def("draw_comparison", [](const All& pictures, int threads) {
    const Unlocked unlocked;
    const ThreadScope scope(threads);
    return draw(pictures);
  });
  module.def(
      "compare",
      [](const Model& model, const std::vector<Input>& inputs, const RunOptions& run,
         ExplainOptions options, const std::vector<std::string>& methods,
         const decltype(CompareOptions::classes)& classes, const HeatStyle& style,
         nb::handle listener) {
        options.progress = progress_for(listener);
        const Unlocked unlocked;
        All results;
        compare(model, inputs,
                {.run = run,
                 .explain = options,
                 .methods = methods,
                 .classes = classes,
                 .style = style},
                [&](const Comparison& result, int64_t) { results.push_back(result); });
        return results;
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg().none());
}

void bind_inversion(nb::module_& module) {
  nb::class_<InvertOptions>(module, "InvertOptions")
      .def(nb::init<std::vector<std::string>, std::string, int64_t, double>());
  nb::class_<Reconstruction>(module, "Reconstruction", "How well one layer kept the input.")
      .def_prop_ro("layer", [](const Reconstruction& self) { return to_text(self.layer); })
      .def_ro("deconvolved", &Reconstruction::deconvolved)
      .def_ro("psnr", &Reconstruction::psnr)
      .def_ro("feature_error", &Reconstruction::feature_error)
      .def("__repr__", [](const Reconstruction& self) { return to_text(self.describe()); });
  bind_result<Inversion>(module, "Inversion").def_ro("layers", &Inversion::layers);
  bind_long_call(module, "invert", invert);
}

}  // namespace

void bind_explain(nb::module_& module) {
  bind_explanation(module);
  bind_comparison(module);
  bind_inversion(module);
  bind_result<Filters>(module, "Filters").def_prop_ro("layer", [](const Filters& self) {
    return to_text(self.layer);
  });
  module.def("filters", nb::overload_cast<const Model&, const std::string&>(filters), Unlocks());
}

}  // namespace cnnscope::python
