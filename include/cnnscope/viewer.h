#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"

namespace cnnscope {

struct ViewerOptions {
  RunOptions run = {};
  LabelSource labels = {};
  /// A folder that a scan of this model was written to. Each channel then shows its best patches.
  std::filesystem::path scan = {};
};

/// The viewer as one page that works offline.
struct Report {
  std::string html;
  /// What was left out to keep it small, in one line; empty where nothing was.
  std::string thinned;

  void save(const std::filesystem::path& path) const;
};

/// The browser viewer without its transport: a page, and the answers to what that page asks.
/// Safe to share between threads.
class Viewer {
 public:
  using Query = std::multimap<std::string, std::string>;
  /// The most that the page sends to `open`.
  static constexpr int64_t kUploadBytes = int64_t{64} << 20;

  /// Without inputs it starts on a blank one.
  Viewer(const Model& model, std::span<const Input> inputs, const ViewerOptions& options = {});
  ~Viewer();

  /// That of the inputs that it started on.
  const Job& job() const;

  /// The live page. It sends its questions to addresses beside its own.
  std::string page() const;
  /// A packet, as docs/viewer-protocol.md describes them. An Error is sent in it, to be shown.
  /// A slow question has an InterruptScope of its own, which calls `interrupt` for the caller's.
  std::string answer(std::string_view question, const Query& query,
                     const std::function<void()>& interrupt = {}) const;
  /// Runs an uploaded picture or .npy file, or with none the earlier inputs under other
  /// preprocessing or with another one shown. Answers as the question "run" does, or for a
  /// frame of the camera, as "outcome" does.
  std::string open(const Query& query, std::string_view upload);

  /// `megabytes` is roughly what its maps may take.
  Report report(double megabytes = 8) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cnnscope
