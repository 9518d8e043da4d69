#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cnnscope/array_file.h"
#include "cnnscope/explain.h"
#include "cnnscope/threads.h"

namespace cnnscope {

class Canvas;

/// A finished drawing. Drawing and encoding use the threads of the caller's ThreadScope.
class Figure {
 public:
  /// Takes a PNG file in pieces.
  using Sink = std::function<void(std::string_view)>;

  /// For the library, whose own type a Canvas is.
  explicit Figure(std::shared_ptr<const Canvas> canvas) : canvas_(std::move(canvas)) {}
  /// An 8-bit RGB picture and nothing else.
  explicit Figure(const Picture& rgb);

  int64_t height() const;
  int64_t width() const;

  void encode(const Sink& sink) const;
  std::string png() const;
  /// The same drawing with its text kept as text. Maps and photographs are embedded in it.
  std::string svg() const;
  /// Writes a .png or a .svg file.
  void save(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<const Canvas> canvas_;
};

/// Each is a titled page.
Figure draw(const Explanation& explanation);
/// A row for each picture, or for one picture with several classes and methods, for each class.
Figure draw(std::span<const Comparison> pictures);
Figure draw(const Inversion& inversion);
Figure draw(const Filters& filters);

/// One of an explanation's maps as 8-bit RGB, with nothing around it. A CAM is laid over the
/// picture at the picture's own size. A unit's projection is cut to its receptive field, and a
/// volume to the slice where the map is strongest.
Picture map_picture(const Explanation& explanation, size_t map = 0);
/// The same part of the input.
Picture input_picture(const Explanation& explanation, size_t map = 0);

inline const Tensor& numbers_of(const Explanation& explanation) { return explanation.values; }
inline const Tensor& numbers_of(const Inversion& inversion) { return inversion.values; }
inline const Tensor& numbers_of(const Filters& filters) { return filters.kernel; }

/// Whether `path` ends in .png or .svg.
bool is_figure_path(const std::filesystem::path& path);
/// Throws UsageError unless it does, or ends in .npy where the result `has_numbers`.
void check_figure_path(const std::filesystem::path& path, bool has_numbers = true);

/// Writes the numbers to a .npy file, or the figure to a .png or .svg file.
template <class Result>
void save(const Result& result, const std::filesystem::path& path) {
  check_figure_path(path);
  path.extension() == ".npy" ? write_npy(path, numbers_of(result)) : draw(result).save(path);
}

}  // namespace cnnscope
