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
  /// Writes the checkpoint now, if it is behind.
  void checkpoint();

  const Scan& result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What lies behind one hit, as (height, width, channels) with red first.
struct Evidence {
  /// The receptive field, in the pixels of the model's input.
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
/// Writes the sheets, channels.csv, top.csv, index.html and the scan itself into `folder`. What an
/// earlier call wrote there is replaced. Any other file is left alone, and one that is in the way
/// is an error. `progress` counts hits. Returns lines that a user should see.
std::vector<Note> write_scan(const Model& model, const Scan& scan,
                             const std::filesystem::path& folder, const ScanDrawing& drawing = {},
                             const ScanProgress& progress = {});

}  // namespace cnnscope
