#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cnnscope/explain.h"

namespace cnnscope {

class Canvas;

/// A finished drawing. Drawing and encoding use the threads of the caller's ThreadScope.
class Figure {
 public:
  explicit Figure(Canvas canvas);
  /// An 8-bit RGB picture and nothing else.
  explicit Figure(const Picture& rgb);

  int64_t height() const;
  int64_t width() const;

  /// Hands over the PNG file in pieces.
  void encode(const std::function<void(std::string_view)>& sink) const;
  std::string png() const;
  void save(const std::filesystem::path& path) const;

 protected:
  Figure() = default;

  std::shared_ptr<const Canvas> canvas_;
};

/// A CAM of a 2-D input is the bare overlay, at the picture's own size. All else is a titled page.
Figure draw(const Explanation& explanation);
Figure draw(const Inversion& inversion);
Figure draw(const Filters& filters);

/// One of an explanation's maps as 8-bit RGB, with nothing around it. A unit's projection is cut to
/// its receptive field, and a volume to the slice where the map is strongest.
Picture map_picture(const Explanation& explanation, size_t map = 0);
/// The same part of the input.
Picture input_picture(const Explanation& explanation, size_t map = 0);

/// Writes the numbers to a .npy file, or the figure to a .png file.
void save(const Explanation& explanation, const std::filesystem::path& path);
void save(const Inversion& inversion, const std::filesystem::path& path);
void save(const Filters& filters, const std::filesystem::path& path);
/// Throws UsageError unless `path` has one of those endings.
void check_figure_path(const std::filesystem::path& path);

}  // namespace cnnscope
