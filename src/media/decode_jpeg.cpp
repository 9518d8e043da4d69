#include <csetjmp>
#include <cstdio>
#include <cstring>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

// The message codes.
#include <jerror.h>

#include "core/input_limits.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

constexpr int kMetadataMarker = JPEG_APP0 + 1;

class JpegReader {
 public:
  JpegReader() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = [](j_common_ptr common, int) {
      // libjpeg only warns of these, and fills the rest of the picture with grey.
      const int code = common->err->msg_code;
      if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) stop(common);
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number <= limits::kJpegScans)
        return;
      common->err->msg_code = JERR_BAD_SCAN_SCRIPT;
      common->err->msg_parm.i[0] = limits::kJpegScans;
      stop(common);
    };
    guarded([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  /// Turns libjpeg's errors into exceptions. `calls` must create nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    if (errors_.msg_code == JWRN_JPEG_EOF) fail_to_decode("JPEG", "the file is cut short");
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message);
    fail_to_decode("JPEG", message);
  }

  FileBytes metadata(std::string_view prefix) const {
    for (jpeg_saved_marker_ptr marker = info.marker_list; marker; marker = marker->next) {
      const FileBytes block(marker->data, marker->data_length);
      if (text_of(block).starts_with(prefix)) return block;
    }
    return {};
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void stop(j_common_ptr common) {
    std::longjmp(static_cast<JpegReader*>(common->client_data)->escape_, 1);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

Picture decode_jpeg(FileBytes file, DecodeOptions options) {
  JpegReader reader;
  jpeg_decompress_struct& info = reader.info;
  reader.guarded([&] {
    jpeg_mem_src(&info, file.data(), file.size());
    jpeg_save_markers(&info, kMetadataMarker, 0xffff);
    jpeg_read_header(&info, TRUE);
    jpeg_calc_output_dimensions(&info);
  });
  const Picture picture(info.output_height, info.output_width, info.output_components);
  reader.guarded([&] {
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = picture.row(info.output_scanline);
      jpeg_read_scanlines(&info, &row, 1);
    }
  });
  const bool inks = info.out_color_space == JCS_CMYK;
  const FileBytes xmp =
      options.as_stored ? FileBytes() : reader.metadata("http://ns.adobe.com/xap/");
  return upright(inks ? rgb_from_cmyk(picture, true) : picture,
                 recorded_orientation(reader.metadata("Exif"), text_of(xmp)));
}

}  // namespace cnnscope
