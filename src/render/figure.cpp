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
  return Figure(std::make_shared<const Canvas>(std::move(canvas)));
}

Figure::Figure(const Picture& rgb) : Figure(figure_of(canvas_of(rgb))) {}

int64_t Figure::height() const { return canvas_->height(); }

int64_t Figure::width() const { return canvas_->width(); }

void Figure::encode(const Sink& sink) const { canvas_->encode(sink); }

std::string Figure::png() const {
  std::string bytes;
  encode([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string Figure::svg() const {
  std::string text;
  canvas_->encode_svg([&](std::string_view piece) { text += piece; });
  return text;
}

void Figure::save(const std::filesystem::path& path) const {
  check_figure_path(path, /*has_numbers=*/false);
  OutputFile file(path);
  if (path.extension() == ".svg") {
    file.write(svg());
  } else {
    encode([&](std::string_view piece) { file.write(piece); });
  }
  file.commit();
}

bool is_figure_path(const std::filesystem::path& path) {
  return path.extension() == ".png" || path.extension() == ".svg";
}

void check_figure_path(const std::filesystem::path& path, bool has_numbers) {
  if (is_figure_path(path) || (has_numbers && path.extension() == ".npy")) return;
  fail<UsageError>("{}: end the name with .png or .svg for a figure{}", path.string(),
                   has_numbers ? ", or with .npy for the numbers" : "");
}

}  // namespace cnnscope
