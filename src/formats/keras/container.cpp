#include "formats/keras/container.h"

#include "core/error.h"
#include "core/file_watch.h"
#include "core/input_limits.h"
#include "core/mistaken_file.h"
#include "core/zip.h"

namespace cnnscope::keras {
namespace {

constexpr char kDamagedArchive[] =
    "the zip archive is damaged or cut short. Save or download the file again";

class Archive : public Container {
 public:
  explicit Archive(const Bytes& bytes) : owner_(bytes.owner), zip_(bytes.data, kDamagedArchive) {
    // Zipping an unzipped .keras folder puts its files one level down.
    const zip_int64_t config = zip_name_locate(zip_.handle(), "config.json", ZIP_FL_NODIR);
    if (config < 0) explain_other_archive();
    if (zip_name_locate(zip_.handle(), "config.json", 0) < 0) {
      folder_ = zip_get_name(zip_.handle(), config, 0);
      folder_.resize(folder_.rfind('/') + 1);
    }
  }

  std::optional<Bytes> find(const std::string& name, bool is_description) const override {
    zip_stat_t entry;
    if (zip_stat(zip_.handle(), (folder_ + name).c_str(), 0, &entry) != 0) return {};
    if (entry.encryption_method != ZIP_EM_NONE) fail("the archive is encrypted. Unzip it first");
    if (!is_description && entry.comp_method == ZIP_CM_STORE && entry.size > 1) {
      Bytes weights{zip_.in_place(entry), owner_};
      const auto verify = [weights, recorded = entry.crc] {
        if (zip_checksum(weights.text()) != recorded) fail("{}", kDamagedArchive);
      };
      constexpr uint64_t kQuickToVerify = uint64_t{16} << 20;
      if (entry.size <= kQuickToVerify) {
        verify();
      } else if (!watch_skips_weights()) {
        weights.verdict = std::async(verify);  // while the caller reads the layers
      }
      return weights;
    }
    const int64_t limit = is_description ? limits::kConfigBytes : limits::kUnpackedBytes;
    if (entry.size > static_cast<uint64_t>(limit)) {
      fail("'{}' unpacks to {} bytes, past the limit of {}", name, entry.size, limit);
    }
    const std::shared_ptr<void> memory = zip_.unpacked(entry);
    return Bytes{{static_cast<std::byte*>(memory.get()), entry.size}, memory};
  }

 private:
  [[noreturn]] void explain_other_archive() const {
    fail(
        "is a zip archive, but not a .keras file: it has no config.json. Unzip it, and name the "
        "model inside");
  }

  std::shared_ptr<const void> owner_;
  ZipArchive zip_;
  std::string folder_;
};

class Folder : public Container {
 public:
  Folder(std::filesystem::path model, Paths& read) : model_(std::move(model)), read_(read) {}

  std::optional<Bytes> find(const std::string& name, bool /*is_description*/) const override {
    if (name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
      fail("names the file '{}' outside its own folder, which is never read", name);
    }
    const std::filesystem::path path = file_beside(model_, name);
    if (path.empty()) return {};
    read_.push_back(path);
    return within(name, [&] {
      const Bytes bytes = Bytes::of(MappedFile::snapshot(path));
      refuse_mistaken_file(bytes.text());
      return bytes;
    });
  }

 private:
  std::filesystem::path model_;
  Paths& read_;
};

}  // namespace

std::unique_ptr<Container> open_archive(const Bytes& archive) {
  return std::make_unique<Archive>(archive);
}

std::unique_ptr<Container> open_folder(const std::filesystem::path& model, Paths& read) {
  return std::make_unique<Folder>(model, read);
}

}  // namespace cnnscope::keras
