// A .npz file is a zip archive of .npy files. It is written here rather than through libzip, which
// reads its sources only when the archive is closed and so would hold every layer until then.

#include <set>

#include "cnnscope/array_file.h"
#include "core/checksum.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "media/npy.h"

namespace cnnscope {

/// Little-endian fields, in the order of the zip specification.
struct ZipRecord {
  std::string bytes;

  ZipRecord& text(std::string_view more) {
    bytes += more;
    return *this;
  }
  ZipRecord& number(uint64_t value, size_t size) {
    return text({reinterpret_cast<const char*>(&value), size});
  }
  ZipRecord& u16(uint64_t value) { return number(value, 2); }
  ZipRecord& u32(uint64_t value) { return number(value, 4); }
  ZipRecord& u64(uint64_t value) { return number(value, 8); }
};

namespace {

constexpr int kZip64Version = 45;
constexpr int kZipUtf8Names = 0x800;
/// 1 January 1980: a fixed date makes equal values give equal files.
constexpr int kZipDate = 0x21;
/// Says that the real number is in a 64-bit field.
constexpr uint64_t kSeeZip64 = ~uint64_t{0};

}  // namespace

struct NpzWriter::Archive {
  explicit Archive(const std::filesystem::path& path) : file(path) {}
  OutputFile file;
  uint64_t written = 0;
  ZipRecord directory;
  std::set<std::string> names;
};

NpzWriter::NpzWriter(const std::filesystem::path& path)
    : archive_(std::make_unique<Archive>(path)) {}
NpzWriter::~NpzWriter() = default;

void NpzWriter::add(const std::string& name, const Tensor& tensor) {
  // Python refuses a whole archive for one name that is not UTF-8.
  const std::string entry = printable(name, true) + ".npy";
  if (entry.size() > 0xffff) fail("the name '{}...' is too long for a .npz", entry.substr(0, 40));
  if (!archive_->names.insert(entry).second) fail("two arrays are named '{}'", printable(name));
  const std::string header = npy_header(tensor);
  const std::string_view values = bytes_of(tensor);
  const uint64_t size = header.size() + values.size();

  ZipRecord common;
  common.u16(kZip64Version).u16(kZipUtf8Names).u16(0).u16(0).u16(kZipDate);
  common.u32(continued_crc(continued_crc(0, header), values));
  common.u32(kSeeZip64).u32(kSeeZip64).u16(entry.size());

  ZipRecord& listed = archive_->directory;
  listed.text("PK\1\2").u16(kZip64Version).text(common.bytes).u16(28);
  listed.u16(0).u16(0).u16(0).u32(0).u32(kSeeZip64).text(entry);
  listed.u16(1).u16(24).u64(size).u64(size).u64(archive_->written);

  ZipRecord local;
  local.text("PK\3\4").text(common.bytes).u16(20).text(entry);
  local.u16(1).u16(16).u64(size).u64(size).text(header);
  archive_->file.write(local.bytes);
  archive_->file.write(values);
  archive_->written += local.bytes.size() + values.size();
}

void NpzWriter::commit() {
  ZipRecord end = std::move(archive_->directory);
  const uint64_t count = archive_->names.size();
  const uint64_t listing = end.bytes.size();
  // NumPy knows an empty archive only by a plain end record at the file's start.
  const uint64_t plain_field = count > 0 ? kSeeZip64 : 0;
  if (count > 0) {
    end.text("PK\6\6").u64(44).u16(kZip64Version).u16(kZip64Version).u32(0).u32(0);
    end.u64(count).u64(count).u64(listing).u64(archive_->written);
    end.text("PK\6\7").u32(0).u64(archive_->written + listing).u32(1);
  }
  end.text("PK\5\6").u32(0).u16(plain_field).u16(plain_field);
  end.u32(plain_field).u32(plain_field).u16(0);
  archive_->file.write(end.bytes);
  archive_->file.commit();
}

}  // namespace cnnscope
