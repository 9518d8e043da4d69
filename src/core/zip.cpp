#include "core/zip.h"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "core/checksum.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/threads.h"

namespace cnnscope {

ZipArchive::ZipArchive(std::span<const std::byte> bytes, const char* damage)
    : bytes_(bytes),
      damage_(damage),
      source_(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr)),
      zip_(zip_open_from_source(source_, ZIP_RDONLY, nullptr), zip_discard) {
  if (zip_) return;
  zip_source_free(source_);
  fail_as_damaged();
}

void ZipArchive::fail_as_damaged() const { fail("{}", damage_); }

ZipArchive::File ZipArchive::read(const zip_stat_t& entry, void* to, size_t count) const {
  File file(zip_fopen_index(handle(), entry.index, 0), zip_fclose);
  if (!file || zip_fread(file.get(), to, count) != static_cast<zip_int64_t>(count)) {
    fail_as_damaged();
  }
  return file;
}

std::shared_ptr<void> ZipArchive::unpacked(const zip_stat_t& entry) const {
  std::shared_ptr<void> memory = allocate(entry.size);
  // The checksum is compared on reading past the end.
  std::byte beyond{};
  if (zip_fread(read(entry, memory.get(), entry.size).get(), &beyond, 1) != 0) fail_as_damaged();
  return memory;
}

std::string ZipArchive::start_of(const zip_stat_t& entry, size_t count) const {
  std::string start(std::min<size_t>(entry.size, count), '\0');
  read(entry, start.data(), start.size());
  return start;
}

std::span<const std::byte> ZipArchive::in_place(const zip_stat_t& entry) const {
  // libzip does not say where an entry starts, but reading its first byte shows it.
  std::byte first{};
  const File file = read(entry, &first, 1);
  const auto start = static_cast<size_t>(zip_source_tell(source_) - 1);
  if (start >= bytes_.size() || entry.size > bytes_.size() - start || bytes_[start] != first) {
    fail_as_damaged();
  }
  return bytes_.subspan(start, entry.size);
}

uint32_t zip_checksum(std::string_view contents) {
  constexpr size_t kPiece = size_t{8} << 20;
  const auto piece = [&](size_t i) { return contents.substr(i * kPiece, kPiece); };
  std::vector<uint32_t> sums(contents.size() / kPiece + 1);
  const ThreadScope threads;
  parallel_for(std::ssize(sums), [&](int64_t i) { sums[i] = continued_crc(0, piece(i)); });
  uLong sum = 0;
  for (size_t i = 0; i < sums.size(); ++i) sum = crc32_combine(sum, sums[i], std::ssize(piece(i)));
  return static_cast<uint32_t>(sum);
}

}  // namespace cnnscope
