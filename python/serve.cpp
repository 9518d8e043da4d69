#include "cnnscope/serve.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings.h"
#include "unlocked.h"

namespace cnnscope::python {
namespace {

/// Makes an answer on one of the server's threads a call like any other, which a fork waits for.
struct AnswerGuard {
  nb::gil_scoped_acquire python_thread;
  Unlocked unlocked;
};

/// The server goes first, as it uses the viewer.
struct ServedViewer {
  ServedViewer(const Model& model, const std::vector<Input>& inputs, const ViewerOptions& options,
               int port)
      : viewer(model, inputs, options),
        server(viewer, {port, [] { return std::make_shared<AnswerGuard>(); }}) {}

  Viewer viewer;
  Server server;
};

/// A running server, which can be closed before Python lets go of it.
class Serving {
 public:
  Serving(const Model& model, const std::vector<Input>& inputs, const RunOptions& options,
          const LabelSource& labels, const std::filesystem::path& scan, int port) {
    const Unlocked unlocked;
    served_ =
        std::make_unique<ServedViewer>(model, inputs, ViewerOptions{options, labels, scan}, port);
  }
  ~Serving() { close(); }
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;

  ServedViewer& served() const {
    if (!served_) throw UsageError("this viewer is closed. Call serve() again");
    return *served_;
  }

  void close() {
    std::unique_ptr<ServedViewer> closing = std::move(served_);
    // The answers that it waits for need the interpreter's lock to end. With an Unlocked, a fork
    // would wait for this, and they for the fork.
    const nb::gil_scoped_release released;
    closing.reset();
  }

 private:
  std::unique_ptr<ServedViewer> served_;
};

}  // namespace

void bind_serve(nb::module_& module) {
  using Self = const Serving&;
  nb::class_<Serving>(module, "Server")
      .def(nb::init<const Model&, const std::vector<Input>&, const RunOptions&, const LabelSource&,
                    const std::filesystem::path&, int>())
      .def_prop_ro("notes", [](Self self) { return self.served().viewer.job().notes(); })
      .def_prop_ro("port", [](Self self) { return self.served().server.port(); })
      .def_prop_ro("address", [](Self self) { return self.served().server.address(); })
      .def("launch_address", [](Self self) { return self.served().server.launch_address(); })
      .def("frame_address", [](Self self) { return self.served().server.frame_address(); })
      .def("close", &Serving::close);
}

}  // namespace cnnscope::python
