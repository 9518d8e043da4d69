// NIfTI-1 and NIfTI-2 in one file. Their library's reader takes only paths, and prints its errors,
// so only its definitions of the headers are used.
#include <nifti/nifti1.h>
#include <nifti/nifti2.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <optional>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "media/decoders.h"
#include "media/npy.h"

namespace cnnscope {
namespace {

/// At most `most` bytes of the file, unpacked if it is gzip data. Empty if that is damaged.
std::string nifti_contents(std::string_view file, size_t most) {
  if (!file.starts_with("\x1f\x8b")) return std::string(file.substr(0, most));
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(file.data())),
                  .avail_in = static_cast<uInt>(std::min<size_t>(file.size(), UINT_MAX))};
  constexpr int kGzipOnly = 16 + MAX_WBITS;
  if (inflateInit2(&stream, kGzipOnly) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string contents;
  int status = Z_OK;
  while (status == Z_OK && contents.size() < most) {
    const size_t done = contents.size();
    stream.avail_out = std::min<size_t>(most - done, size_t{1} << 20);
    contents.resize(done + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef*>(&contents[done]);
    status = inflate(&stream, Z_NO_FLUSH);
    contents.resize(contents.size() - stream.avail_out);
  }
  return status == Z_DATA_ERROR ? std::string() : contents;
}

template <class Header>
std::optional<Header> nifti_header(std::string_view file, std::string_view magic) {
  const std::string start = nifti_contents(file, sizeof(Header));
  Header header;
  if (start.size() < sizeof header) return {};
  std::memcpy(&header, start.data(), sizeof header);
  return std::string_view(header.magic, 3) == magic ? std::optional(header) : std::nullopt;
}

std::string_view nifti_type(int code) {
  constexpr std::pair<int, std::string_view> kTypes[] = {
      {DT_UINT8, "u1"},   {DT_INT8, "i1"},   {DT_UINT16, "u2"}, {DT_INT16, "i2"},
      {DT_UINT32, "u4"},  {DT_INT32, "i4"},  {DT_UINT64, "u8"}, {DT_INT64, "i8"},
      {DT_FLOAT32, "f4"}, {DT_FLOAT64, "f8"}};
  for (const auto& [known, type] : kTypes) {
    if (known == code) return type;
  }
  fail("this NIfTI file holds values of type {}, not real numbers. Save a .npy array", code);
}

/// The array that nibabel gives, as (x, y, z, all further axes).
template <class Header>
Tensor nifti_array(std::string_view file, const Header& header) {
  const bool swapped = header.sizeof_hdr != sizeof header;
  const auto native = [&](auto field) {
    auto bytes = std::bit_cast<std::array<char, sizeof field>>(field);
    if (swapped) std::ranges::reverse(bytes);
    return std::bit_cast<decltype(field)>(bytes);
  };
  const int64_t rank = native(header.dim[0]);
  const auto offset = static_cast<double>(native(header.vox_offset));
  if (rank < 2 || rank > 7 || !(offset >= 0 && offset < limits::kConfigBytes)) {
    fail_to_decode("NIfTI file", "its header is damaged");
  }
  Shape shape(4, 1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = native(header.dim[axis + 1]);
    if (extent < 1 || extent > limits::kPixels / element_count(shape)) {
      fail("this NIfTI file is empty, or past the limit of {} values. Crop it first",
           limits::kPixels);
    }
    shape[std::min<int64_t>(axis, 3)] *= extent;
  }
  const std::string_view type = nifti_type(native(header.datatype));
  const size_t first = std::max(static_cast<size_t>(offset), sizeof header + 4);
  // Asking for more than there is makes zlib reach its checksum.
  const std::string contents =
      nifti_contents(file, first + element_count(shape) * (type[1] - '0') + 1);
  if (contents.size() < first) fail_to_decode("NIfTI file", "it is damaged or cut short");
  Tensor array = decode_numbers(std::string_view(contents).substr(first),
                                (swapped ? ">" : "<") + std::string(type), shape, true);
  const double slope = native(header.scl_slope), intercept = native(header.scl_inter);
  if (slope != 0 && std::isfinite(slope + intercept)) {
    for (float& value : array.values()) value = static_cast<float>(value * slope + intercept);
  }
  return array;
}

}  // namespace

bool starts_as_nifti(std::string_view start) {
  return nifti_header<nifti_1_header>(start, "n+1") || nifti_header<nifti_2_header>(start, "n+2");
}

Picture decode_nifti(FileBytes bytes, DecodeOptions options) {
  const std::string_view file = text_of(bytes);
  const auto older = nifti_header<nifti_1_header>(file, "n+1");
  const auto newer = nifti_header<nifti_2_header>(file, "n+2");
  if (!older && !newer) fail_to_decode("NIfTI file", "its header is damaged");
  const Tensor array = older ? nifti_array(file, *older) : nifti_array(file, *newer);
  const Shape& shape = array.shape();
  // A few volumes are the channels of one, and many are a series in time.
  const int64_t channels = options.as_volume && shape[3] <= 4 ? shape[3] : 1;
  Picture picture = options.as_volume
                        ? Picture(shape[0] * shape[1], shape[2], channels, SampleType::float32)
                        : Picture(shape[0], shape[1], 1, SampleType::float32);
  picture.last_channel = Picture::LastChannel::band;
  if (options.as_volume) picture.slices = shape[0];
  // The first slice of a scan is mostly empty.
  const int64_t slice = options.as_volume ? 0 : shape[2] / 2;
  const int64_t step = options.as_volume ? shape[3] : shape[2] * shape[3];
  for (int64_t i = 0; i < picture.height * picture.width; ++i) {
    std::copy_n(array.data() + i * step + slice * shape[3], channels,
                static_cast<float*>(picture.samples.get()) + i * channels);
  }
  if (channels < shape[3])
    picture.changes.push_back(fmt::format("the first of {} volumes", shape[3]));
  if (!options.as_volume && shape[2] > 1) {
    picture.changes.push_back(fmt::format("slice {}, the middle one of {}", slice, shape[2]));
  }
  return picture;
}

}  // namespace cnnscope
