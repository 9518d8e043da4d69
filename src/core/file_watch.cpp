#include "core/file_watch.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "core/error.h"

namespace cnnscope {
namespace {

struct WatchedFile {
  std::string name;
  FileStamp stamp;
  std::shared_ptr<const MappedFile> mapping;
  std::atomic<bool> faulted = false;
};

struct WatchState {
  std::span<WatchedFile> files() { return std::span(places).first(count); }

  /// Each keeps a descriptor, and a model may have a file for every weight.
  std::array<WatchedFile, 64> places;
  std::atomic<size_t> count = 0;
  bool needs_weights = true;
  struct sigaction earlier {};
};

std::unique_ptr<WatchState> the_watch;

/// Puts zeros in a file's place, so that the work goes on to the next check and unwinds from there.
void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  for (WatchedFile& file : the_watch->files()) {
    const std::span<const std::byte> bytes = file.mapping->bytes();
    if (fault->si_addr < bytes.data() || fault->si_addr >= bytes.data() + bytes.size()) continue;
    file.faulted = true;
    if (mmap(const_cast<std::byte*>(bytes.data()), bytes.size(), PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  sigaction(signal, &the_watch->earlier, nullptr);
  raise(signal);
}

uint64_t nanoseconds_of(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

FileStamp::FileStamp(int descriptor) : descriptor_(descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return;
  size_ = status.st_size;
  written_ = nanoseconds_of(status.st_mtim);
  changed_ = nanoseconds_of(status.st_ctim);
  links_ = status.st_nlink;
}

bool FileStamp::is_outdated() const {
  // `cp -p` can put back the time of writing, but not that of change. Losing a name sets that too.
  const FileStamp now(descriptor_);
  return now.size_ != size_ || now.written_ != written_ ||
         (now.changed_ != changed_ && now.links_ == links_);
}

FileWatch::FileWatch(bool needs_weights) {
  if (the_watch) fail<UsageError>("a process can have only one FileWatch at a time");
  the_watch = std::make_unique<WatchState>();
  the_watch->needs_weights = needs_weights;
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &the_watch->earlier);
}

FileWatch::~FileWatch() {
  sigaction(SIGBUS, &the_watch->earlier, nullptr);
  for (const WatchedFile& file : the_watch->files()) close(file.stamp.descriptor());
  the_watch.reset();
}

void FileWatch::check() {
  if (!the_watch) return;
  for (const WatchedFile& file : the_watch->files()) {
    if (file.faulted || file.stamp.is_outdated()) {
      fail("{}: the file changed while it was in use. Run the command again, or on a copy",
           file.name);
    }
  }
}

bool watch_has_room() { return the_watch && the_watch->count < the_watch->places.size(); }

void watch_file(std::string name, const FileStamp& stamp, std::shared_ptr<const MappedFile> file) {
  WatchedFile& place = the_watch->places.at(the_watch->count);
  place.name = std::move(name);
  place.stamp = stamp;
  place.mapping = std::move(file);
  ++the_watch->count;
}

bool watch_skips_weights() { return the_watch && !the_watch->needs_weights; }

}  // namespace cnnscope
