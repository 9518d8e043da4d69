#include "cnnscope/scan.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nanobind/stl/variant.h>
#include <algorithm>

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

/// As os.fsdecode does it, so that the name still opens its file.
nb::str file_name(const std::string& name) {
  return nb::steal<nb::str>(PyUnicode_DecodeFSDefaultAndSize(name.data(), std::ssize(name)));
}

template <class Number>
nb::object array_of(const std::vector<Number>& numbers) {
  return nb::ndarray<nb::numpy, const Number>(numbers.data(), {numbers.size()}).cast();
}

/// One number for each item.
template <class Items, class Pick>
nb::object column_of(const Items& items, const Pick& pick) {
  std::vector<std::decay_t<std::invoke_result_t<Pick, decltype(items[0])>>> column;
  column.reserve(items.size());
  for (const auto& item : items) column.push_back(std::invoke(pick, item));
  return array_of(column);
}

nb::dict layer_columns(const Scan& scan, size_t number) {
  const ScannedLayer& layer = scan.layers.at(number);
  const std::vector<int64_t> class_sizes = scan.data.class_sizes();
  std::vector<double> class_means;
  std::vector<double> selectivity;
  std::vector<int64_t> best;
  std::vector<int32_t> dead;
  for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
    const ClassResponse response = layer.response(c, class_sizes);
    class_means.insert(class_means.end(), response.means.begin(), response.means.end());
    selectivity.push_back(response.selectivity);
    best.push_back(response.best);
    dead.push_back(layer.is_dead(c) ? 1 : 0);
  }
  std::vector<int64_t> positions;
  for (const Hit& hit : layer.top) {
    for (const int64_t at : layer.position(hit)) positions.push_back(at);
  }
  nb::dict columns;
  columns["type"] = to_text(layer.type);
  columns["extents"] = nb::cast(layer.extents);
  columns["field"] = nb::cast(layer.field);
  columns["mean"] = column_of(
      layer.channels, [](const ChannelTally& tally) { return tally.count > 0 ? tally.mean : NAN; });
  columns["variance"] = column_of(layer.channels, &ChannelTally::variance);
  columns["sparsity"] = column_of(layer.channels, &ChannelTally::sparsity);
  columns["fires"] =
      column_of(layer.channels, [](const ChannelTally& tally) { return int32_t{tally.fires()}; });
  columns["lowest"] = column_of(layer.channels, &ChannelTally::lowest);
  columns["highest"] = column_of(layer.channels, &ChannelTally::highest);
  columns["dead"] = array_of(dead);
  columns["class_means"] = array_of(class_means);
  columns["selectivity"] = array_of(selectivity);
  columns["best_class"] = array_of(best);
  columns["top_values"] = column_of(layer.top, &Hit::value);
  columns["top_pictures"] = column_of(layer.top, &Hit::picture);
  columns["top_positions"] = array_of(positions);
  return columns;
}

nb::list findings_of(const Scan& scan) {
  std::vector<Finding> findings;
  {
    const Unlocked unlocked;
    findings = scan.findings();
  }
  return list_of(findings, [](const Finding& finding) {
    return nb::make_tuple(finding.kind, to_text(finding.text),
                          list_of(finding.places,
                                  [](const auto& at) {
                                    return nb::make_tuple(to_text(at.layer), at.text, at.channels,
                                                          at.originals);
                                  }),
                          list_of(finding.advice, to_text), finding.mask);
  });
}

nb::dict evaluation_of(const Scan& scan) {
  const Evaluation found = scan.evaluation();
  const auto name = [&](int32_t number) { return file_name(found.name(number)); };
  nb::list answers;
  for (int32_t i = 0; scan.classifier.exists() && i < std::ssize(scan.data.pictures); ++i) {
    const ScanPicture& picture = scan.data.pictures[i];
    if (picture.state != ScanPicture::State::scanned) continue;
    answers.append(nb::make_tuple(i, picture.label, found.true_class(picture), picture.predicted,
                                  name(picture.predicted), picture.probability));
  }
  nb::dict parts;
  parts["answers"] = answers;
  parts["accuracy"] = found.judged > 0 ? nb::cast(found.accuracy()) : nb::none();
  parts["matching"] = found.matching;
  parts["mistakes"] = nb::cast(found.mistakes);
  parts["columns"] = list_of(found.columns, name);
  parts["cells"] = list_of(found.confusion, [](const auto& cell) {
    return nb::make_tuple(cell.first.first, cell.first.second, cell.second);
  });
  parts["notes"] = nb::cast(found.notes);
  return parts;
}

void bind_scan_result(nb::module_& module) {
  using Self = const Scan&;
  nb::class_<Scan>(module, "Scan")
      .def_static("load", &Scan::load, Unlocks())
      .def_ro("pixels", &Scan::pixels)
      .def("pixel_notes", &Scan::pixel_notes)
      .def_static("decode",
                  [](const nb::bytes& bytes) {
                    return Scan::decode({bytes.c_str(), bytes.size()});
                  })
      .def_static(
          "merge", [](const std::vector<const Scan*>& parts) { return merge(parts); }, Unlocks())
      .def_ro("fingerprint", &Scan::fingerprint)
      .def("save", &Scan::save, Unlocks())
      .def("encode",
           [](Self self) {
             std::string bytes;
             self.encode([&](std::string_view piece) { bytes += piece; });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("require_pictures", &Scan::require_pictures)
      .def_ro("top", &Scan::top)
      .def_ro("size", &Scan::size)
      .def_ro("preprocessing", &Scan::preprocessing)
      .def_prop_ro("root", [](Self self) { return self.data.root; })
      .def("classes", [](Self self) { return list_of(self.data.classes, file_name); })
      .def("pictures",
           [](Self self) {
             return list_of(self.data.pictures, [](const ScanPicture& picture) {
               return nb::make_tuple(file_name(picture.name), picture.label,
                                     picture.state == ScanPicture::State::scanned,
                                     to_text(picture.failure));
             });
           })
      .def("names",
           [](Self self) {
             return list_of(self.layers, [](const auto& layer) { return to_text(layer.name); });
           })
      .def("layer", layer_columns)
      .def_ro("follows_positions", &Scan::follows_positions)
      .def_prop_ro("predicts", [](Self self) { return self.classifier.exists(); })
      .def("evaluation", evaluation_of)
      .def("findings", findings_of);
}

void bind_scanner(nb::module_& module) {
  using Path = std::filesystem::path;
  nb::class_<DataSet>(module, "DataSet")
      .def_static("folder", pictures_in, Unlocks())
      .def_static("files",
                  [](const std::vector<Path>& files, const std::vector<nb::bytes>& classes) {
                    std::vector<std::string> names;
                    names.reserve(classes.size());
                    for (const nb::bytes& name : classes)
                      names.emplace_back(name.c_str(), name.size());
                    return pictures_at(files, names);
                  });
  nb::class_<ScanOptions>(module, "ScanOptions")
      .def(nb::init<RunOptions, std::vector<std::string>, int64_t, Path, double, bool>())
      .def_rw("labels", &ScanOptions::labels)
      .def_rw("predicts", &ScanOptions::predicts, nb::arg().none())
      .def_rw("follows_positions", &ScanOptions::follows_positions);
  nb::class_<Scanner>(module, "Scanner")
      .def(nb::init<const Model&, DataSet, const ScanOptions&>(), Unlocks())
      .def(
          "add", [](Scanner& self, const Scan& part) { self.add(part); }, Unlocks())
      .def_prop_ro("notes", &Scanner::notes)
      .def("find_shortcuts", &Scanner::find_shortcuts, Unlocks())
      .def("checkpoint", &Scanner::checkpoint, Unlocks())
      .def("result", &Scanner::result, nb::rv_policy::reference_internal)
      .def("skipped",
           [](const Scanner& self) {
             nb::dict reasons;
             for (const Skipped& layer : self.skipped()) {
               reasons[to_text(layer.name)] = to_text(layer.reason);
             }
             return reasons;
           })
      .def(
          "run",
          [](Scanner& self, nb::handle progress) {
            const ScanProgress listener = progress_for(progress);
            const Unlocked unlocked;
            self.run(listener);
          },
          nb::arg().none());
  module.def("model_origin", [](const Model& model) {
    const ModelOrigin origin = model.origin();
    nb::dict replace;
    for (const auto& [name, spec] : origin.options.replace) replace[to_text(name)] = to_text(spec);
    // A live model's file is gone, and so its contents must travel.
    const std::string_view contents = origin.options.name.empty() ? "" : origin.contents;
    return nb::make_tuple(file_name(origin.path), file_name(origin.options.weights), replace,
                          to_text(origin.options.name),
                          nb::bytes(contents.data(), contents.size()));
  });
}

void bind_scan_drawing(nb::module_& module) {
  module.attr("SCAN_FILE") = kScanFile;
  nb::class_<ScanDrawing>(module, "ScanDrawing")
      .def(nb::init<std::vector<std::string>, std::optional<int64_t>, std::string, int>(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("check_scan_output", check_scan_output);
  module.def("find_shortcuts", find_shortcuts, Unlocks());
  module.def("mistakes_sheet", draw_mistakes, Unlocks());
  module.def("class_cams", [](const Model& model, const Scan& scan, int threads) {
    std::vector<ClassCam> cams;
    {
      const Unlocked unlocked;
      cams = class_cams(model, scan, threads);
    }
    return list_of(cams, [](const ClassCam& cam) {
      return nb::make_tuple(file_name(cam.name), to_array(cam.heat));
    });
  });
  module.def("scan_evidence", [](const Model& model, const Scan& scan, size_t layer,
                                 int64_t channel, const ScanDrawing& drawing) {
    std::vector<Evidence> all;
    {
      const Unlocked unlocked;
      all = evidence_for(model, scan, scan.layers.at(layer).name, channel, drawing);
    }
    const auto shared = [](const Tensor& values) { return values ? to_array(values) : nb::none(); };
    return list_of(all, [&](const Evidence& each) {
      return nb::make_tuple(each.field.first, each.field.size, shared(each.patch),
                            shared(each.projection));
    });
  });
  module.def(
      "scan_sheet",
      [](const Model& model, const Scan& scan, size_t layer, const std::vector<int64_t>& channels,
         const ScanDrawing& drawing) {
        return draw_scan_sheet(model, scan, scan.layers.at(layer).name, channels, drawing);
      },
      Unlocks());
  module.def(
      "write_scan",
      [](const Model& model, const Scan& scan, const std::filesystem::path& folder,
         const ScanDrawing& drawing, nb::handle progress) {
        const ScanProgress listener = progress_for(progress);
        const Unlocked unlocked;
        return write_scan(model, scan, folder, drawing, listener);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace

void bind_scan(nb::module_& module) {
  bind_scan_result(module);
  bind_scanner(module);
  bind_scan_drawing(module);
}

}  // namespace cnnscope::python
