#include "formats/keras/container.h"

#include <zip.h>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/memory.h"

namespace cnnscope::keras {
namespace {

class Archive : public Container {
 public:
  explicit Archive(const Bytes& bytes)
      : bytes_(bytes),
        source_(zip_source_buffer_create(bytes.data.data(), bytes.data.size(), 0, nullptr)),
        zip_(zip_open_from_source(source_, ZIP_RDONLY, nullptr), zip_discard) {
    if (!zip_) {
      zip_source_free(source_);
      fail_as_damaged();
    }
    // Zipping an unzipped .keras folder puts its files one level down.
    const zip_int64_t config = zip_name_locate(zip_.get(), "config.json", ZIP_FL_NODIR);
    if (config < 0) explain_other_archive();
    if (zip_name_locate(zip_.get(), "config.json", 0) < 0) {
      folder_ = zip_get_name(zip_.get(), config, 0);
      folder_.resize(folder_.rfind('/') + 1);
    }
  }

  std::optional<Bytes> find(const std::string& name, bool verify) const override {
    zip_stat_t entry;
    if (zip_stat(zip_.get(), (folder_ + name).c_str(), 0, &entry) != 0) return {};
    if (entry.encryption_method != ZIP_EM_NONE) fail("the archive is encrypted. Unzip it first");
    if (!verify && entry.comp_method == ZIP_CM_STORE && entry.size > 1) return in_place(entry);
    const int64_t limit = verify ? limits::kConfigBytes : limits::kUnpackedBytes;
    if (entry.size > static_cast<uint64_t>(limit)) {
      fail("'{}' unpacks to {} bytes, past the limit of {}", name, entry.size, limit);
    }
    const std::shared_ptr<void> memory = allocate(entry.size + 1);
    const auto file = open_entry(entry);
    auto* data = static_cast<std::byte*>(memory.get());
    // The checksum is compared on reading past the end.
    if (zip_fread(file.get(), data, entry.size) != static_cast<zip_int64_t>(entry.size) ||
        zip_fread(file.get(), data + entry.size, 1) != 0) {
      fail_as_damaged();
    }
    return Bytes{{data, entry.size}, memory};
  }

 private:
  [[noreturn]] static void fail_as_damaged() {
    fail("the zip archive is damaged or cut short. Save or download the file again");
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> open_entry(const zip_stat_t& entry) const {
    zip_file_t* file = zip_fopen_index(zip_.get(), entry.index, 0);
    if (!file) fail_as_damaged();
    return {file, zip_fclose};
  }

  /// libzip does not say where an entry starts, but reading its first byte shows it.
  Bytes in_place(const zip_stat_t& entry) const {
    const auto file = open_entry(entry);
    std::byte first{};
    if (zip_fread(file.get(), &first, 1) != 1) fail_as_damaged();
    const auto start = static_cast<size_t>(zip_source_tell(source_) - 1);
    const size_t size = bytes_.data.size();
    if (start >= size || entry.size > size - start || bytes_.data[start] != first)
      fail_as_damaged();
    return {bytes_.data.subspan(start, entry.size), bytes_.owner};
  }

  [[noreturn]] void explain_other_archive() const {
    const auto holds = [&](const char* name) {
      return zip_name_locate(zip_.get(), name, ZIP_FL_NODIR) >= 0;
    };
    if (holds("data.pkl") || holds("archive_format")) {
      fail(
          "is a PyTorch file, which needs its Python code to run. Export the model with "
          "torch.onnx.export, or pass the live model to cnnscope.load");
    }
    fail(
        "is a zip archive, but not a .keras file: it has no config.json. Unzip it, and name the "
        "model inside");
  }

  Bytes bytes_;
  zip_source_t* source_;  // owned by zip_
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  std::string folder_;
};

class Folder : public Container {
 public:
  Folder(std::filesystem::path path, Paths& read) : path_(std::move(path)), read_(read) {}

  std::optional<Bytes> find(const std::string& name, bool /*verify*/) const override {
    if (name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
      fail("names the file '{}' outside its own folder, which is never read", name);
    }
    std::error_code ignored;
    if (!exists(path_ / name, ignored)) return {};
    read_.push_back(path_ / name);
    return within(name, [&] { return Bytes::of(MappedFile::open(path_ / name)); });
  }

 private:
  std::filesystem::path path_;
  Paths& read_;
};

}  // namespace

std::unique_ptr<Container> open_archive(const Bytes& archive) {
  return std::make_unique<Archive>(archive);
}

std::unique_ptr<Container> open_folder(const std::filesystem::path& folder, Paths& read) {
  return std::make_unique<Folder>(folder, read);
}

}  // namespace cnnscope::keras
