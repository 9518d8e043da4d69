// PGM and PPM. stb_image reads neither their text forms nor the maximum that states their depth.
#include <charconv>

#include "media/decoders.h"

namespace cnnscope {
namespace {

constexpr std::string_view kNetpbmBlanks = " \t\r\n";

int take_netpbm_number(std::string_view& text) {
  const auto skip_to = [&](size_t at) { text.remove_prefix(std::min(at, text.size())); };
  skip_to(text.find_first_not_of(kNetpbmBlanks));
  while (text.starts_with('#')) {
    skip_to(text.find_first_of("\r\n"));
    skip_to(text.find_first_not_of(kNetpbmBlanks));
  }
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || number < 0 || end == text.data() + text.size()) {
    fail_to_decode("PPM or PGM", "the file is damaged or cut short");
  }
  skip_to(end - text.data() + 1);
  return number;
}

}  // namespace

bool starts_as_netpbm(std::string_view start) {
  const size_t next = start.find_first_not_of(kNetpbmBlanks, 2);
  return next > 2 && next < start.size() && start[0] == 'P' &&
         std::string_view("2356").find(start[1]) != std::string_view::npos &&
         (start[next] == '#' || (start[next] >= '1' && start[next] <= '9'));
}

Picture decode_netpbm(FileBytes file, DecodeOptions /*options*/) {
  const bool is_text = file[1] < '4';
  // The last number of a text file need not end in a blank.
  const std::string ended = is_text ? std::string(text_of(file)) + '\n' : "";
  std::string_view rest = (is_text ? std::string_view(ended) : text_of(file)).substr(2);
  const int64_t width = take_netpbm_number(rest);
  const int64_t height = take_netpbm_number(rest);
  const int most = take_netpbm_number(rest);
  const int64_t channels = file[1] == '2' || file[1] == '5' ? 1 : 3;
  check_picture_size(height, width);
  const int64_t count = height * width * channels;
  const int64_t bytes = most > 255 ? 2 : 1;
  if (most < 1 || most > 65535 || std::ssize(rest) < count * (is_text ? 2 : bytes)) {
    fail_to_decode("PPM or PGM", "the file is damaged or cut short");
  }
  Picture picture(height, width, channels, most == 255 ? SampleType::uint8 : SampleType::uint16);
  // Programs write 65535 for any 16-bit array, so that states nothing.
  if (most < 65535) picture.white = static_cast<float>(most);
  const auto* stored = reinterpret_cast<const uint8_t*>(rest.data());
  for (int64_t i = 0; i < count; ++i) {
    const int value = is_text      ? take_netpbm_number(rest)
                      : bytes == 1 ? stored[i]
                                   : stored[2 * i] << 8 | stored[2 * i + 1];
    if (value > most) fail_to_decode("PPM or PGM", "a sample is above the stated maximum");
    if (most == 255) {
      picture.row(0)[i] = value;
    } else {
      static_cast<uint16_t*>(picture.samples.get())[i] = value;
    }
  }
  return picture;
}

}  // namespace cnnscope
