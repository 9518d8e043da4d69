// HEIC and AVIF. libheif and its codecs would slow every start, so it is loaded at the first use.
#include <dlfcn.h>
#include <libheif/heif.h>

#include <array>
#include <cstring>

#include "core/error.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

void* heif_symbol(const char* name) {
  static void* const library = [] {
    void* loaded = dlopen("libheif.so.1", RTLD_NOW | RTLD_LOCAL);
    void* start = loaded ? dlsym(loaded, "heif_init") : nullptr;
    if (start) reinterpret_cast<decltype(&heif_init)>(start)(nullptr);
    return loaded;
  }();
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol) {
    fail(
        "HEIC and AVIF are read by libheif 1.15 or later, which is not installed. Install it "
        "(Debian's libheif1), or convert the picture to PNG");
  }
  return symbol;
}

#define CNNSCOPE_HEIF(name) reinterpret_cast<decltype(&heif_##name)>(heif_symbol("heif_" #name))

void check_heif(const heif_error& error) {
  if (error.code == heif_error_Unsupported_feature) {
    fail("the installed libheif cannot decode this picture ({}). Convert it to PNG", error.message);
  }
  if (error.code != heif_error_Ok) fail_to_decode("HEIC or AVIF", error.message);
}

}  // namespace

bool starts_as_heif(std::string_view start) {
  if (start.size() < 12 || start.substr(4, 4) != "ftyp") return false;
  // Films come in the same container, under other brands.
  const std::string_view brands = start.substr(0, static_cast<uint8_t>(start[3]));
  return std::ranges::any_of(std::array{"mif1", "heic", "heix", "avif"}, [&](const char* brand) {
    return brands.find(brand) != std::string_view::npos;
  });
}

Picture decode_heif(FileBytes file, DecodeOptions /*options*/) {
  const std::shared_ptr<heif_context> context(CNNSCOPE_HEIF(context_alloc)(),
                                              CNNSCOPE_HEIF(context_free));
  check_heif(CNNSCOPE_HEIF(context_read_from_memory_without_copy)(context.get(), file.data(),
                                                                  file.size(), nullptr));
  heif_image_handle* handle = nullptr;
  check_heif(CNNSCOPE_HEIF(context_get_primary_image_handle)(context.get(), &handle));
  const std::shared_ptr<void> handle_owner(handle, CNNSCOPE_HEIF(image_handle_release));
  check_picture_size(CNNSCOPE_HEIF(image_handle_get_height)(handle),
                     CNNSCOPE_HEIF(image_handle_get_width)(handle));
  const bool deep = CNNSCOPE_HEIF(image_handle_get_luma_bits_per_pixel)(handle) > 8;
  const bool alpha = CNNSCOPE_HEIF(image_handle_has_alpha_channel)(handle) != 0;
  constexpr heif_chroma kLayouts[2][2] = {
      {heif_chroma_interleaved_RGB, heif_chroma_interleaved_RGBA},
      {heif_chroma_interleaved_RRGGBB_LE, heif_chroma_interleaved_RRGGBBAA_LE}};
  // The container's own rotation and mirroring are applied here, and overrule any EXIF data.
  heif_image* image = nullptr;
  check_heif(CNNSCOPE_HEIF(decode_image)(handle, &image, heif_colorspace_RGB,
                                         kLayouts[deep ? 1 : 0][alpha ? 1 : 0], nullptr));
  const std::shared_ptr<void> image_owner(image, CNNSCOPE_HEIF(image_release));

  constexpr heif_channel kAll = heif_channel_interleaved;
  Picture picture(CNNSCOPE_HEIF(image_get_height)(image, kAll),
                  CNNSCOPE_HEIF(image_get_width)(image, kAll), alpha ? 4 : 3,
                  deep ? SampleType::uint16 : SampleType::uint8);
  int stride = 0;
  const uint8_t* rows = CNNSCOPE_HEIF(image_get_plane_readonly)(image, kAll, &stride);
  if (!rows || stride < picture.row_bytes()) fail_to_decode("HEIC or AVIF", "it is damaged");
  for (int64_t y = 0; y < picture.height; ++y) {
    std::memcpy(picture.row(y), rows + y * stride, picture.row_bytes());
  }
  state_depth(picture, CNNSCOPE_HEIF(image_get_bits_per_pixel_range)(image, kAll));
  if (alpha && CNNSCOPE_HEIF(image_handle_is_premultiplied_alpha)(handle) != 0) {
    picture.last_channel = Picture::LastChannel::premultiplied_alpha;
  }
  return picture;
}

#undef CNNSCOPE_HEIF

}  // namespace cnnscope
