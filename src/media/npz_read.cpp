#include <zip.h>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "media/npy.h"

namespace cnnscope {
namespace {

[[noreturn]] void fail_as_damaged_npz() {
  fail("is not a .npz file, or is damaged or cut short. Save it again with numpy.savez");
}

std::vector<zip_stat_t> npz_entries(zip_t* archive) {
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  if (count > limits::kLayers)
    fail("holds {} arrays, past the limit of {}", count, limits::kLayers);
  std::vector<zip_stat_t> entries(count);
  uint64_t total = 0;
  for (zip_int64_t i = 0; i < count; ++i) {
    if (zip_stat_index(archive, i, 0, &entries[i]) != 0) fail_as_damaged_npz();
    if (entries[i].size > static_cast<uint64_t>(limits::kUnpackedBytes)) {
      fail("'{}' unpacks to {} bytes, past the limit of {}", entries[i].name, entries[i].size,
           limits::kUnpackedBytes);
    }
    total += entries[i].size;
  }
  if (total > static_cast<uint64_t>(memory_limit())) {
    fail("unpacks to {} bytes, which is more than this machine's memory. Save fewer layers", total);
  }
  return entries;
}

NamedArray unpacked_array(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  const std::shared_ptr<void> memory = allocate(entry.size + 1);
  auto* bytes = static_cast<char*>(memory.get());
  // The checksum is compared on reading past the end.
  if (!file || zip_fread(file.get(), bytes, entry.size) != static_cast<zip_int64_t>(entry.size) ||
      zip_fread(file.get(), bytes + entry.size, 1) != 0) {
    fail_as_damaged_npz();
  }
  NamedArray array{entry.name};
  if (array.name.ends_with(".npy")) array.name.resize(array.name.size() - 4);
  try {
    array.values = decode_npy({bytes, entry.size});
  } catch (const Error& error) {
    array.problem = error.what();
  }
  return array;
}

}  // namespace

std::vector<NamedArray> read_npz(const std::filesystem::path& path) {
  return within(path.string(), [&] {
    const auto file = MappedFile::open(path);
    zip_source_t* source =
        zip_source_buffer_create(file->bytes().data(), file->bytes().size(), 0, nullptr);
    const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
        zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
    if (!archive) {
      zip_source_free(source);
      fail_as_damaged_npz();
    }
    std::vector<NamedArray> arrays;
    for (const zip_stat_t& entry : npz_entries(archive.get())) {
      arrays.push_back(unpacked_array(archive.get(), entry));
    }
    return arrays;
  });
}

}  // namespace cnnscope
