#include "cnnscope/model.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <cstring>

#include "bindings.h"
#include "cnnscope/text.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

using Pixels = nb::ndarray<nb::ro, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

/// `pixels` are 8-bit, 16-bit or float32, which their size tells apart.
Input picture_input(const Pixels& pixels, const std::string& name,
                    const std::vector<std::string>& changes) {
  Picture picture(pixels.shape_ptr()[0], pixels.shape_ptr()[1], pixels.shape_ptr()[2],
                  static_cast<SampleType>(pixels.itemsize()));
  std::memcpy(picture.row(0), pixels.data(), pixels.nbytes());
  picture.changes = changes;
  return {picture, name};
}

/// All of them, for pickling: a scan's workers must feed their pictures as its caller would.
auto fields_of(Preprocessing& p) {
  return std::tie(p.name, p.mean, p.std, p.bgr, p.reason, p.guessed, p.order_guessed, p.fit.name,
                  p.fit.size, p.fit.scaled, p.fit.resize, p.fit.rounds_to_even, p.fit.fill,
                  p.fit.fills_at_end);
}

void bind_options(nb::module_& module) {
  nb::class_<Input>(module, "Input")
      .def_static("file",
                  [](const std::filesystem::path& path, const std::string& name) {
                    return Input{path, name};
                  })
      .def_static("picture", picture_input)
      .def_static("array", [](nb::handle array, const std::string& name, bool was_uint8) {
        return Input{to_tensor(array), name, was_uint8};
      });

  using PixelState = std::tuple<std::vector<float>, bool, float, float, float, float>;
  nb::class_<PixelOptions>(module, "PixelOptions")
      .def("__getstate__",
           [](const PixelOptions& self) {
             const auto& [whole, real] = self.shared;
             return PixelState(self.window, self.as_stored, whole.black, whole.white, real.black,
                               real.white);
           })
      .def("__setstate__", [](PixelOptions& self, const PixelState& state) {
        const auto& [window, as_stored, a, b, c, d] = state;
        new (&self) PixelOptions{window, as_stored, {{a, b}, {c, d}}};
      });
  nb::class_<PictureOptions>(module, "PictureOptions")
      .def(nb::init())
      .def_rw("preprocess", &PictureOptions::preprocess)
      .def_rw("mean", &PictureOptions::mean)
      .def_rw("std", &PictureOptions::std)
      .def_rw("rgb", &PictureOptions::rgb)
      .def_rw("bgr", &PictureOptions::bgr)
      .def_rw("size", &PictureOptions::size)
      .def_rw("fit", &PictureOptions::fit)
      .def_rw("crop_fraction", &PictureOptions::crop_fraction, nb::arg().none())
      .def_rw("resize", &PictureOptions::resize)
      .def_prop_rw(
          "window", [](const PictureOptions& self) { return self.pixels.window; },
          [](PictureOptions& self, const std::vector<float>& ends) { self.pixels.window = ends; })
      .def_prop_rw(
          "as_stored", [](const PictureOptions& self) { return self.pixels.as_stored; },
          [](PictureOptions& self, bool as_stored) { self.pixels.as_stored = as_stored; })
      .def_rw("mask", &PictureOptions::masks)
      .def_rw("pixels", &PictureOptions::pixels)
      .def_rw("exactly", &PictureOptions::exactly, nb::arg().none());
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<PictureOptions, int>())
      .def_rw("picture", &RunOptions::picture)
      .def_rw("task", &RunOptions::task)
      .def_rw("zero", &RunOptions::zero)
      .def("set_values", [](RunOptions& self, const std::string& layer, nb::handle values) {
        self.values[layer] = to_tensor(values);
      });

  nb::class_<Note>(module, "Note")
      .def_prop_ro("text", [](const Note& self) { return to_text(self.text); })
      .def_prop_ro("warns", [](const Note& self) {
        return self.kind == Note::Kind::warning || self.kind == Note::Kind::left_out;
      });

  nb::class_<Preprocessing>(module, "Preprocessing", "The input is (pixel - mean) / std.")
      .def_ro("name", &Preprocessing::name,
              "unit, raw, signed, caffe, torch, custom, or none for an array.")
      .def_ro("mean", &Preprocessing::mean, "For each channel in the model's order, from 0 to 255.")
      .def_ro("std", &Preprocessing::std, "For each channel, on the same scale.")
      .def_ro("bgr", &Preprocessing::bgr, "Whether blue is fed first.")
      .def_ro("reason", &Preprocessing::reason, "Why it was chosen.")
      .def_ro("guessed", &Preprocessing::guessed, "Whether the model gave no evidence for it.")
      .def_prop_ro(
          "fit", [](const Preprocessing& self) { return self.fit.name; },
          "stretch, crop or letterbox.")
      .def_prop_ro(
          "resize", [](const Preprocessing& self) { return self.fit.resize; },
          "The method of resizing.")
      .def_ro("order_guessed", &Preprocessing::order_guessed, "Whether BGR is only a guess.")
      .def("__getstate__", [](Preprocessing& self) { return nb::cast(fields_of(self)); })
      .def("__setstate__",
           [](Preprocessing* self, nb::tuple state) {
             size_t next = 0;
             std::apply([&]<class... Field>(
                            Field&... field) { ((field = nb::cast<Field>(state[next++])), ...); },
                        fields_of(*new (self) Preprocessing));
           })
      .def("__repr__", &Preprocessing::describe);
}

void bind_job(nb::module_& module) {
  nb::class_<LayerValues>(module, "LayerValues").def("array", [](const LayerValues& layer) {
    return to_array(layer.stored, layer.order, Access::read_only);
  });

  nb::class_<Job>(module, "Job")
      .def_prop_ro("preprocessing", &Job::preprocessing)
      .def_prop_ro("notes", &Job::notes)
      .def_prop_ro("threads", &Job::threads)
      .def("inputs",
           [](const Job& job) {
             return list_of(job.inputs(), [](const Tensor& input) { return to_array(input); });
           })
      .def("names",
           [](const Job& job) {
             return list_of(job.layers(),
                            [](const LayerInfo& layer) { return to_text(layer.name); });
           })
      .def("outputs",
           [](const Job& job) {
             return list_of(job.outputs(),
                            [&](int layer) { return to_text(job.layers()[layer].name); });
           })
      .def("skipped",
           [](const Job& job, const std::vector<std::string>& patterns) {
             nb::dict reasons;
             for (const Skipped& layer : job.skipped(patterns))
               reasons[to_text(layer.name)] = to_text(layer.reason);
             return reasons;
           })
      .def("run", [](const Job& job, const std::vector<std::string>& patterns) {
        std::vector<LayerValues> layers;
        {
          const Unlocked unlocked;
          layers = job.run(job.select(patterns));
        }
        nb::dict by_name;
        for (LayerValues& layer : layers) {
          const nb::str name = to_text(layer.name);
          by_name[name] = nb::cast(std::move(layer));
        }
        return by_name;
      });
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_options(module);
  bind_job(module);
  module.def("supported_layers", supported_layers);
  module.def("suggestion", [](const std::string& typed, const std::vector<std::string>& known) {
    return to_text(suggestion(typed, known));
  });
  nb::class_<Model>(module, "Model")
      .def_static(
          "load",
          [](const std::filesystem::path& path, const std::filesystem::path& weights,
             const std::map<std::string, std::string>& replace, const std::string& name) {
            return Model::load(path, {weights, replace, name});
          },
          Unlocks())
      .def_prop_ro("path", &Model::path)
      .def_prop_ro("format", [](const Model& model) { return to_text(model.format()); })
      .def("inputs",
           [](const Model& model) {
             nb::dict shapes;
             for (const LayerInfo& input : model.inputs())
               shapes[to_text(input.name)] = nb::cast(input.shape);
             return shapes;
           })
      .def(
          "prepare",
          [](const Model& model, const std::vector<Input>& inputs, const RunOptions& options) {
            return model.prepare(inputs, options);
          },
          Unlocks());
}

}  // namespace cnnscope::python
