#include "cnnscope/figure.h"

#include "core/error.h"
#include "core/files.h"
#include "render/canvas.h"

namespace cnnscope {
namespace {

Canvas canvas_of(const Picture& rgb) {
  Canvas canvas(rgb.height, rgb.width, {});
  canvas.picture(0, 0, rgb);
  return canvas;
}

}  // namespace

Figure figure_of(Canvas canvas) {
  const auto shared = std::make_shared<const Canvas>(std::move(canvas));
  return {shared->height(), shared->width(), std::bind_front(&Canvas::encode, shared)};
}

Figure::Figure(const Picture& rgb) : Figure(figure_of(canvas_of(rgb))) {}

std::string Figure::png() const {
  std::string bytes;
  encode([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

void Figure::save(const std::filesystem::path& path) const {
  if (path.extension() != ".png") {
    fail<UsageError>("{}: a figure is a PNG file. End the name with .png", path.string());
  }
  OutputFile file(path);
  encode([&](std::string_view piece) { file.write(piece); });
  file.commit();
}

void check_figure_path(const std::filesystem::path& path) {
  if (path.extension() == ".png" || path.extension() == ".npy") return;
  fail<UsageError>("{}: end the name with .png for a picture, or with .npy for the numbers",
                   path.string());
}

}  // namespace cnnscope
