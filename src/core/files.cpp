#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/file_watch.h"
#include "core/memory.h"
#include "core/part_files.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

/// What one thread reads at a time. A smaller file is read, which is as quick as mapping it.
constexpr size_t kFilePiece = size_t{16} << 20;

std::string last_system_error() { return std::generic_category().message(errno); }

/// Closes a descriptor that was not taken from it.
struct Descriptor {
  ~Descriptor() {
    if (number >= 0) ::close(number);
  }
  int number;
};

Descriptor open_to_read(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && errno == ENOENT) fail("no such file. Check the path");
  if (descriptor < 0) fail("cannot be opened: {}", last_system_error());
  return {descriptor};
}

size_t ordinary_size(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail("cannot be read: {}", last_system_error());
  if (S_ISDIR(status.st_mode)) fail("is a folder, not a file. Name a file inside it");
  if (!S_ISREG(status.st_mode)) fail("is not an ordinary file. Save its contents to one first");
  if (status.st_size == 0) fail("the file is empty. Save or download it again");
  return status.st_size;
}

std::shared_ptr<const MappedFile> map_whole(int descriptor) {
  const size_t size = ordinary_size(descriptor);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) fail("cannot be read: {}", last_system_error());
  return std::make_shared<const MappedFile>(
      std::span(static_cast<const std::byte*>(data), size),
      std::shared_ptr<void>(data, [size](void* mapping) { munmap(mapping, size); }));
}

std::shared_ptr<const MappedFile> copy_whole(int descriptor) {
  const FileStamp stamp(descriptor);
  const size_t size = ordinary_size(descriptor);
  if (std::cmp_greater(size, memory_limit())) {
    fail("is larger than the {} MB of memory that there is. Check the path", memory_limit() >> 20);
  }
  const std::shared_ptr<void> memory = allocate(size);
  auto* bytes = static_cast<std::byte*>(memory.get());
  std::atomic<bool> is_short = false;
  const ThreadScope threads;
  parallel_for(static_cast<int64_t>((size - 1) / kFilePiece + 1), [&](int64_t piece) {
    const size_t end = std::min(size, (piece + 1) * kFilePiece);
    for (size_t at = piece * kFilePiece; at < end && !is_short;) {
      const ssize_t count = pread(descriptor, bytes + at, end - at, static_cast<off_t>(at));
      if (count < 0 && errno != EINTR) fail("cannot be read: {}", last_system_error());
      if (count == 0) is_short = true;
      if (count > 0) at += count;
    }
  });
  if (is_short || stamp.is_outdated()) {
    fail("the file changed while it was read. Try again once it is written");
  }
  return std::make_shared<const MappedFile>(std::span(bytes, size), memory);
}

bool lies_inside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  const Descriptor file = open_to_read(path);
  return ordinary_size(file.number) > kFilePiece ? map_whole(file.number) : copy_whole(file.number);
}

std::shared_ptr<const MappedFile> MappedFile::snapshot(const std::filesystem::path& path) {
  Descriptor file = open_to_read(path);
  if (!watch_has_room()) return copy_whole(file.number);
  const FileStamp stamp(file.number);
  std::shared_ptr<const MappedFile> mapping = map_whole(file.number);
  watch_file(path.string(), stamp, mapping);
  file.number = -1;
  return mapping;
}

std::filesystem::path file_beside(const std::filesystem::path& model, std::string_view name) {
  std::error_code ignored;
  const std::filesystem::path folder = canonical(absolute(model, ignored).parent_path(), ignored);
  std::filesystem::path path = canonical(folder / name, ignored);
  // A download cache keeps all the files in one folder, and links to them from another.
  if (!path.empty() && !lies_inside(path, folder) &&
      !lies_inside(path, canonical(model, ignored).parent_path())) {
    fail(
        "'{}' lies outside the model's folder, so it is not read. Put the file itself beside the "
        "model",
        name);
  }
  return path;
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat earlier {};
  const bool replaces = stat(path_.c_str(), &earlier) == 0;
  if (replaces && !S_ISREG(earlier.st_mode)) {
    fail("{}: exists and is not an ordinary file. Choose another output name", path_.string());
  }
  // Renaming asks only the folder's leave, and the superuser has leave to write anything.
  if (replaces && ((earlier.st_mode & 0222) == 0 || access(path_.c_str(), W_OK) != 0)) {
    fail("{}: is read-only. Make it writable, or choose another output name", path_.string());
  }
  do {
    temporary_ = next_part_file(path_.parent_path());
    // A private file stays private.
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         replaces ? (earlier.st_mode & 0666) | 0600 : 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_to_write();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::close() {
  if (descriptor_ < 0) return;
  FileWatch::check();
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_to_write();
}

void OutputFile::commit() {
  close();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void OutputFile::fail_to_write() const {
  fail("{}: cannot be written: {}. Check the folder and its free space", path_.string(),
       last_system_error());
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  OutputFile file(path);
  file.write(contents);
  file.commit();
}

}  // namespace cnnscope
