#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "media/decoders.h"

namespace cnnscope {

Picture decode_webp(FileBytes file, DecodeOptions options) {
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> parts(WebPDemux(&data),
                                                                   WebPDemuxDelete);
  WebPIterator frame{};
  if (!parts || !WebPDemuxGetFrame(parts.get(), 1, &frame)) {
    fail_to_decode("WebP", "the file is damaged or cut short");
  }
  // An animation's first frame may cover only part of the canvas. The rest is transparent.
  const Picture picture(WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT),
                        WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH), 4);
  std::memset(picture.row(0), 0, picture.height * picture.row_bytes());
  uint8_t* corner = picture.row(frame.y_offset) + 4 * frame.x_offset;
  if (!WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, corner,
                          picture.row(picture.height) - corner, picture.row_bytes())) {
    fail_to_decode("WebP", "its pixels are damaged");
  }
  const auto chunk = [&](const char* name) {
    WebPChunkIterator found{};
    WebPDemuxGetChunk(parts.get(), name, 1, &found);
    return FileBytes(found.chunk.bytes, found.chunk.size);
  };
  return upright(picture, recorded_orientation(chunk("EXIF"),
                                               options.as_stored ? "" : text_of(chunk("XMP "))));
}

}  // namespace cnnscope
