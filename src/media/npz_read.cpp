#include <algorithm>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "core/mistaken_file.h"
#include "core/zip.h"
#include "media/npy.h"

namespace cnnscope {
namespace {

std::vector<zip_stat_t> npz_entries(const ZipArchive& archive) {
  constexpr size_t kHeaderBytes = 1024;
  const zip_int64_t count = zip_get_num_entries(archive.handle(), 0);
  if (count > limits::kLayers)
    fail("holds {} arrays, past the limit of {}", count, limits::kLayers);
  std::vector<zip_stat_t> entries(count);
  uint64_t total = 0;
  for (zip_int64_t i = 0; i < count; ++i) {
    if (zip_stat_index(archive.handle(), i, 0, &entries[i]) != 0) archive.fail_as_damaged();
    if (entries[i].size > static_cast<uint64_t>(limits::kUnpackedBytes)) {
      fail("'{}' unpacks to {} bytes, past the limit of {}", entries[i].name, entries[i].size,
           limits::kUnpackedBytes);
    }
    const uint64_t size = entries[i].size;
    total += std::max(
        size, size / npy_item_bytes(archive.start_of(entries[i], kHeaderBytes)) * sizeof(float));
  }
  if (total > static_cast<uint64_t>(memory_limit())) {
    fail("unpacks to {} bytes, which is more than this machine's memory. Save fewer layers", total);
  }
  return entries;
}

NamedArray unpacked_array(const ZipArchive& archive, const zip_stat_t& entry) {
  const std::shared_ptr<void> memory = archive.unpacked(entry);
  NamedArray array{entry.name};
  if (array.name.ends_with(".npy")) array.name.resize(array.name.size() - 4);
  try {
    array.values = decode_npy({static_cast<char*>(memory.get()), entry.size});
  } catch (const Error& error) {
    array.problem = error.what();
  }
  return array;
}

}  // namespace

std::vector<NamedArray> decode_npz(std::string_view file) {
  refuse_mistaken_file(file);
  const ZipArchive archive(
      std::as_bytes(std::span(file)),
      "is not a .npz file, or is damaged or cut short. Save it again with numpy.savez");
  std::vector<NamedArray> arrays;
  for (const zip_stat_t& entry : npz_entries(archive)) {
    arrays.push_back(unpacked_array(archive, entry));
  }
  return arrays;
}

std::vector<NamedArray> read_npz(const std::filesystem::path& path) {
  return within(path.string(), [&] { return decode_npz(MappedFile::open(path)->text()); });
}

}  // namespace cnnscope
