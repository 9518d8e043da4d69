#include "media/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/files.h"
#include "core/float16.h"
#include "core/input_limits.h"
#include "core/mistaken_file.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void fail_as_damaged_npy() {
  fail("the .npy header is damaged or cut short. Save the array again with numpy.save");
}

[[noreturn]] void fail_as_not_numbers(std::string_view type) {
  fail("holds {}, not real numbers. Save it with numpy.save(path, array.astype('float32'))", type);
}

struct NpyLayout {
  std::string_view type;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary that describes the array.
class NpyHeaderReader {
 public:
  explicit NpyHeaderReader(std::string_view text) : text_(text) {}

  NpyLayout read() {
    std::optional<std::string_view> type;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) fail_as_not_numbers("records");
        type = quoted();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = extents();
      } else {
        fail_as_damaged_npy();
      }
      take(",");
    }
    if (!type || !fortran_order || !shape) fail_as_damaged_npy();
    return {*type, *fortran_order, *shape};
  }

 private:
  bool take(std::string_view word) {
    while (text_.starts_with(' ')) text_.remove_prefix(1);
    if (!text_.starts_with(word)) return false;
    text_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) fail_as_damaged_npy();
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view contents = text_.substr(0, text_.find(quote));
    text_.remove_prefix(contents.size());
    expect(quote);
    return contents;
  }

  Shape extents() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), extent);
      if (error != std::errc() || extent < 0) fail_as_damaged_npy();
      if (rank_of(shape) == limits::kRank) fail("has more than {} axes", limits::kRank);
      shape.push_back(extent);
      text_.remove_prefix(end - text_.data());
      take("L");  // as Python 2 wrote it
      take(",");
    }
    return shape;
  }

  std::string_view text_;
};

struct NpyHalf {
  uint16_t bits;
  explicit operator float() const { return from_float16(bits); }
};

template <class Number>
void convert_npy(std::string_view data, const NpyLayout& layout, Tensor& result) {
  const bool swapped = layout.type.starts_with('>');
  Shape strides = strides_of({layout.shape.rbegin(), layout.shape.rend()});
  std::reverse(strides.begin(), strides.end());
  parallel_ranges(result.size(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t at = layout.fortran_order ? offset_of(i, layout.shape, strides) : i;
      std::array<char, sizeof(Number)> bytes;
      std::memcpy(bytes.data(), data.data() + at * sizeof(Number), sizeof(Number));
      if (swapped) std::reverse(bytes.begin(), bytes.end());
      result.data()[i] = static_cast<float>(std::bit_cast<Number>(bytes));
    }
  });
}

struct NpyType {
  std::string_view code;
  void (*convert)(std::string_view, const NpyLayout&, Tensor&);
  size_t bytes() const { return code[1] - '0'; }
};

constexpr NpyType kNpyTypes[] = {
    {"b1", convert_npy<uint8_t>},  {"u1", convert_npy<uint8_t>},  {"u2", convert_npy<uint16_t>},
    {"u4", convert_npy<uint32_t>}, {"u8", convert_npy<uint64_t>}, {"i1", convert_npy<int8_t>},
    {"i2", convert_npy<int16_t>},  {"i4", convert_npy<int32_t>},  {"i8", convert_npy<int64_t>},
    {"f2", convert_npy<NpyHalf>},  {"f4", convert_npy<float>},    {"f8", convert_npy<double>},
};

const NpyType& find_npy_type(std::string_view description) {
  std::string_view code = description;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (const NpyType& type : kNpyTypes) {
    if (type.code == code) return type;
  }
  if (code.starts_with('O')) fail_as_not_numbers("pickled Python objects");
  fail_as_not_numbers(fmt::format("values of type '{}'", printable(description.substr(0, 32))));
}

/// Leaves `file` at the first value.
NpyLayout take_npy_header(std::string_view& file) {
  if (!file.starts_with(kNpyMagic)) {
    refuse_mistaken_file(file);
    fail("is not a .npy file. Save the array with numpy.save");
  }
  if (file.size() < 12 || file[6] < 1 || file[6] > 3) fail_as_damaged_npy();
  const size_t length_bytes = file[6] == 1 ? 2 : 4;
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data() + 8, length_bytes);
  file.remove_prefix(8 + length_bytes);
  if (header_bytes > file.size()) fail_as_damaged_npy();
  NpyLayout layout = NpyHeaderReader(file.substr(0, header_bytes)).read();
  file.remove_prefix(header_bytes);
  return layout;
}

}  // namespace

size_t npy_item_bytes(std::string_view start) {
  try {
    return find_npy_type(take_npy_header(start).type).bytes();
  } catch (const Error&) {
    return 1;
  }
}

bool is_uint8_npy(std::string_view start) {
  return start.starts_with(kNpyMagic) &&
         start.substr(0, start.find('\n', 12)).find("u1'") != std::string_view::npos;
}

Tensor decode_npy(std::string_view file) {
  const NpyLayout layout = take_npy_header(file);
  return decode_numbers(file, layout.type, layout.shape, layout.fortran_order);
}

Tensor decode_numbers(std::string_view data, std::string_view type_name, const Shape& shape,
                      bool fortran_order) {
  const NpyLayout layout{type_name, fortran_order, shape};
  const NpyType& type = find_npy_type(layout.type);
  const size_t needed = element_count(layout.shape) * type.bytes();
  if (needed > data.size()) {
    fail("is cut short: shape {} needs {} bytes and {} are there. Save or copy it again",
         to_string(layout.shape), needed, data.size());
  }
  Tensor result(layout.shape);
  if (needed > 0) type.convert(data, layout, result);
  return result;
}

std::string npy_header(const Tensor& tensor) {
  std::string text = fmt::format("{{'descr': '<{}4', 'fortran_order': False, 'shape': (",
                                 tensor.type() == DType::int32 ? 'i' : 'f');
  for (const int64_t extent : tensor.shape()) text += fmt::format("{}, ", extent);
  text += ")}";
  constexpr int64_t kPreamble = 10;
  constexpr int64_t kAlignment = 64;
  text.resize(round_up(kPreamble + std::ssize(text) + 1, kAlignment) - kPreamble, ' ');
  text.back() = '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size()),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kNpyMagic).append(version_and_length, 4) + text;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.size() * sizeof(float)};
}

bool is_npy(const std::filesystem::path& path) {
  return file_signature(path).starts_with(kNpyMagic);
}

Tensor read_npy(const std::filesystem::path& path) {
  return within(path.string(), [&] { return decode_npy(MappedFile::open(path)->text()); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  OutputFile file(path);
  file.write(npy_header(tensor));
  file.write(bytes_of(tensor));
  file.commit();
}

}  // namespace cnnscope
