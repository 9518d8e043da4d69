#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "media/decoders.h"

namespace cnnscope {
namespace {

[[noreturn]] void fail_as_gif(int code) {
  const char* cause =
      code == D_GIF_ERR_READ_FAILED ? "the file is cut short" : GifErrorString(code);
  fail_to_decode("GIF", cause ? cause : "the file is damaged");
}

void check_gif(const GifFileType* gif, int status) {
  if (status != GIF_OK) fail_as_gif(gif->Error);
}

int read_gif_bytes(GifFileType* gif, GifByteType* to, int wanted) {
  FileBytes& left = *static_cast<FileBytes*>(gif->UserData);
  const size_t count = std::min<size_t>(wanted, left.size());
  std::memcpy(to, left.data(), count);
  left = left.subspan(count);
  return static_cast<int>(count);
}

/// Reads up to the first frame's pixels. Returns its transparent index, or NO_TRANSPARENT_COLOR.
int find_first_gif_frame(GifFileType* gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  for (;;) {
    GifRecordType record{};
    check_gif(gif, DGifGetRecordType(gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    if (record != EXTENSION_RECORD_TYPE) fail_as_gif(D_GIF_ERR_NO_IMAG_DSCR);
    int code = 0;
    GifByteType* block = nullptr;
    check_gif(gif, DGifGetExtension(gif, &code, &block));
    if (block && code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(block[0], block + 1, &control);
    while (block) check_gif(gif, DGifGetExtensionNext(gif, &block));
  }
  check_gif(gif, DGifGetImageDesc(gif));
  return control.TransparentColor;
}

}  // namespace

Picture decode_gif(FileBytes file, DecodeOptions /*options*/) {
  int error = 0;
  const std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif(
      DGifOpen(&file, read_gif_bytes, &error),
      [](GifFileType* open) { DGifCloseFile(open, nullptr); });
  if (!gif) fail_as_gif(error);
  const int transparent = find_first_gif_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  check_picture_size(frame.Height, frame.Width);

  const ColorMapObject* table = frame.ColorMap ? frame.ColorMap : gif->SColorMap;
  std::array<std::array<uint8_t, 4>, 256> colours{};
  for (int i = 0; i < 256; ++i) {
    const auto grey = static_cast<uint8_t>(i);
    const GifColorType colour =
        table && i < table->ColorCount ? table->Colors[i] : GifColorType{grey, grey, grey};
    colours[i] = {colour.Red, colour.Green, colour.Blue, uint8_t(i == transparent ? 0 : 255)};
  }

  Picture picture(std::max(gif->SHeight, frame.Top + frame.Height),
                  std::max(gif->SWidth, frame.Left + frame.Width), 4);
  for (int64_t i = 0; i < picture.height * picture.width; ++i) {
    std::memcpy(picture.row(0) + 4 * i, colours[std::max(transparent, 0)].data(), 4);
  }
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<GifPixelType> line(frame.Width);
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) {
      check_gif(gif.get(), DGifGetLine(gif.get(), line.data(), frame.Width));
      uint8_t* to = picture.row(frame.Top + y) + 4 * frame.Left;
      for (const GifPixelType index : line) to = std::copy_n(colours[index].begin(), 4, to);
    }
  }
  return picture;
}

}  // namespace cnnscope
