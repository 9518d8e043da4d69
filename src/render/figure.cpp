#include "cnnscope/figure.h"

#include "cnnscope/array_file.h"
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

template <class Result>
void save_result(const Result& result, const Tensor& numbers, const std::filesystem::path& path) {
  check_figure_path(path);
  if (path.extension() == ".npy") {
    write_npy(path, numbers);
  } else {
    draw(result).save(path);
  }
}

}  // namespace

Figure::Figure(Canvas canvas) : canvas_(std::make_shared<const Canvas>(std::move(canvas))) {}
Figure::Figure(const Picture& rgb) : Figure(canvas_of(rgb)) {}

int64_t Figure::height() const { return canvas_->height(); }
int64_t Figure::width() const { return canvas_->width(); }

void Figure::encode(const std::function<void(std::string_view)>& sink) const {
  canvas_->encode(sink);
}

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

void save(const Explanation& explanation, const std::filesystem::path& path) {
  save_result(explanation, explanation.values, path);
}

void save(const Inversion& inversion, const std::filesystem::path& path) {
  save_result(inversion, inversion.values, path);
}

void save(const Filters& filters, const std::filesystem::path& path) {
  save_result(filters, filters.kernel, path);
}

void check_figure_path(const std::filesystem::path& path) {
  if (path.extension() == ".png" || path.extension() == ".npy") return;
  fail<UsageError>("{}: end the name with .png for a picture, or with .npy for the numbers",
                   path.string());
}

}  // namespace cnnscope
