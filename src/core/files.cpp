#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace cnnscope {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

std::span<const std::byte> map_descriptor(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail("cannot be read: {}", last_system_error());
  if (S_ISDIR(status.st_mode)) fail("is a folder, not a file. Name a file inside it");
  if (!S_ISREG(status.st_mode)) fail("is not an ordinary file. Save its contents to one first");
  if (status.st_size == 0) fail("the file is empty. Save or download it again");
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) fail("cannot be read: {}", last_system_error());
  return {static_cast<const std::byte*>(data), static_cast<size_t>(status.st_size)};
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && errno == ENOENT) fail("no such file. Check the path");
  if (descriptor < 0) fail("cannot be opened: {}", last_system_error());
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor, [](int* open) { ::close(*open); });
  return std::make_shared<const MappedFile>(map_descriptor(descriptor));
}

MappedFile::~MappedFile() { munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size()); }

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  static std::atomic<int> serial = 0;
  std::error_code ignored;
  if (exists(path_, ignored) && !is_regular_file(path_, ignored)) {
    fail("{}: exists and is not an ordinary file. Choose another output name", path_.string());
  }
  do {
    temporary_ = path_.parent_path() / fmt::format(".cnnscope-{}-{}.part", getpid(), serial++);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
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
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) fail_to_write();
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
