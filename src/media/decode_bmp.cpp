#include <algorithm>
#include <cstring>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb/stb_image.h>

#include "core/error.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

/// stb reads zeros past the end of its input, so the only sign of a short file is that it asked.
struct BmpSource {
  FileBytes left;
  bool ran_out = false;

  static int read(void* self, char* to, int wanted) {
    auto& source = *static_cast<BmpSource*>(self);
    const size_t count = std::min<size_t>(wanted, source.left.size());
    source.ran_out |= count == 0;
    std::memcpy(to, source.left.data(), count);
    source.left = source.left.subspan(count);
    return static_cast<int>(count);
  }
  static void skip(void* self, int count) {
    FileBytes& left = static_cast<BmpSource*>(self)->left;
    left = left.subspan(std::min<size_t>(count, left.size()));
  }
  static int at_end(void* self) { return static_cast<BmpSource*>(self)->left.empty(); }
};

}  // namespace

Picture decode_bmp(FileBytes file, DecodeOptions /*options*/) {
  constexpr stbi_io_callbacks kCallbacks{BmpSource::read, BmpSource::skip, BmpSource::at_end};
  int width = 0;
  int height = 0;
  int channels = 0;
  BmpSource source{file};
  if (!stbi_info_from_callbacks(&kCallbacks, &source, &width, &height, &channels)) {
    fail("this BMP is damaged, or compressed in a way that is not read. Convert it to PNG");
  }
  // A negative height means that the rows run from the top.
  const Picture picture(std::abs(int64_t{height}), width, channels);
  source = {file};
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&kCallbacks, &source, &width, &height, nullptr, channels),
      stbi_image_free);
  if (source.ran_out) fail_to_decode("BMP", "the file is cut short");
  if (!pixels) fail_to_decode("BMP", stbi_failure_reason());
  std::memcpy(picture.row(0), pixels.get(), picture.height * picture.row_bytes());
  return picture;
}

}  // namespace cnnscope
