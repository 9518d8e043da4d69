#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/figure.h"
#include "cnnscope/model.h"
#include "cnnscope/scan_result.h"

// One pass over many pictures, to learn what each channel responds to and which are wasted.
namespace cnnscope {

/// The pictures in and below a folder, whose subfolders are their classes. Hidden files, and what
/// cnnscope has drawn there, are skipped and named in its notes.
DataSet pictures_in(const std::filesystem::path& folder);
/// These files. Without `classes`, one for each file, a file's class is the name of its folder.
DataSet pictures_at(std::span<const std::filesystem::path> files,
                    std::span<const std::string> classes = {});
/// One of `count` equal runs of the pictures. They are numbered from 1.
DataSet part_of(DataSet data, int64_t number, int64_t count);

struct ScanOptions {
  /// Every picture gets one size: the model's, or `run.picture.size`, or else about 224x224.
  RunOptions run = {};
  /// Names or globs. None means every activation layer.
  std::vector<std::string> layers = {};
  /// How many pictures each channel keeps.
  int64_t top = 9;
  /// The file to resume from if it exists, and to keep up to date. Empty means none. Its
  /// preprocessing is repeated, but for what `run` sets.
  std::filesystem::path checkpoint = {};
  /// A large checkpoint is written less often, so that it takes a twentieth of the time at most.
  double checkpoint_seconds = 10;
  /// Replaces the checkpoint rather than resume from it.
  bool restart = false;
  /// Names a classifier's classes. Without any, those that a checkpoint was given stay.
  LabelSource labels = {};
  /// Whether to keep a classifier's answers. By default it does, unless `layers` are chosen and the
  /// pictures have no classes, since the model then need not run to its end.
  std::optional<bool> predicts = {};
  /// False only to make a part of a scan that has it so.
  bool follows_positions = true;
};

/// Hears how much is done, of how much, on the caller's thread. It may throw to stop the work.
using ScanProgress = std::function<void(int64_t, int64_t)>;

/// A scan under way.
class Scanner {
 public:
  /// Throws if the checkpoint is of another model or options, or its pictures have changed.
  Scanner(const Model& model, DataSet data, const ScanOptions& options = {});
  ~Scanner();

  /// Lines that a user should see.
  const std::vector<Note>& notes() const;
  /// The chosen layers that cannot be computed.
  const std::vector<Skipped>& skipped() const;

  /// Takes in a scan of some of the pictures that was made elsewhere, unless it is in already.
  /// Errors call it `name`.
  void add(const Scan& part, const std::string& name = "a part");
  /// Scans the pictures that are left. However it ends, the checkpoint then holds all that is done.
  void run(const ScanProgress& progress = {});
  /// The last step, for a scan that is no part of another. See find_shortcuts().
  std::vector<Note> find_shortcuts();
  /// Writes the checkpoint now, if it is behind.
  void checkpoint();

  const Scan& result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Fills in a classifier's shortcuts, unless it has been done. It reads some pictures again, and
/// returns a note if that fails.
std::vector<Note> find_shortcuts(const Model& model, Scan& scan, int threads = 0);

/// The means over a sample of one class's pictures, at the input's size.
struct ClassCam {
  std::string name;
  int64_t sampled = 0;
  int64_t pictures = 0;
  /// (height, width, 1). Each picture's CAM for that class runs from 0 to 1.
  Tensor heat;
  /// (height, width, channels)
  Tensor pixels;
};
/// For up to 100 of the classes that folders name: those with most mistakes.
std::vector<ClassCam> class_cams(const Model& model, const Scan& scan, int threads = 0);
/// The surest mistakes, each with the CAMs of the answer and of the true class.
Figure draw_mistakes(const Model& model, const Scan& scan, int threads = 0);

/// What lies behind one hit, as (height, width, channels) with red first.
struct Evidence {
  /// The receptive field, in the pixels of the model's input. A deep layer's is cut to the part
  /// that
  /// holds most of the projection.
  Region field;
  /// From 0 to 255.
  Tensor patch;
  Tensor projection;
};

struct ScanDrawing {
  /// Names or globs of the layers that get sheets. None means all of a few, or else one for each
  /// size of map.
  std::vector<std::string> layers = {};
  /// How many of a layer's strongest channels are drawn. By default from 16 to 64, as is cheap.
  std::optional<int64_t> channels = {};
  /// deconvnet, guided, gradient, or none for patches alone.
  std::string method = "deconvnet";
  int threads = 0;
};

/// The evidence for each of a channel's hits, best first. It reads their pictures again.
std::vector<Evidence> evidence_for(const Model& model, const Scan& scan, const std::string& layer,
                                   int64_t channel, const ScanDrawing& drawing = {});
/// The patches and projections of these channels, or else of the layer's strongest.
Figure draw_scan_sheet(const Model& model, const Scan& scan, const std::string& layer,
                       std::span<const int64_t> channels = {}, const ScanDrawing& drawing = {});

/// Throws what write_scan would about the folder and the drawing, before the work is done.
void check_scan_output(const Scan& scan, const std::filesystem::path& folder,
                       const ScanDrawing& drawing);
/// Writes the sheets, the tables, index.html and the scan itself into `folder`. What an
/// earlier call wrote there is replaced. Any other file is left alone, and one that is in the way
/// is an error. `progress` counts hits. Returns lines that a user should see.
std::vector<Note> write_scan(const Model& model, const Scan& scan,
                             const std::filesystem::path& folder, const ScanDrawing& drawing = {},
                             const ScanProgress& progress = {});

}  // namespace cnnscope
