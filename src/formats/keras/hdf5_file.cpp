#include "formats/keras/hdf5_file.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "core/error.h"
#include "core/file_watch.h"
#include "core/float16.h"
#include "core/input_limits.h"

namespace cnnscope::keras {
namespace {

/// Held around every use of HDF5, which may not be thread-safe. The library's settings are shared
/// with any h5py in the process, so they are changed only for that long.
class Hdf5Turn {
 public:
  Hdf5Turn() : lock_(mutex()) {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    H5PLget_loading_state(&plugins_);
    H5PLset_loading_state(0);
    // HDF5 leaks when it meets a wrong checksum, and would print a page about that on exit.
    [[maybe_unused]] static const int once =
        std::atexit([] { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
  }
  ~Hdf5Turn() {
    H5PLset_loading_state(plugins_);
    H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  }

 private:
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex one;
    return one;
  }

  std::lock_guard<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  unsigned plugins_ = 0;
};

template <class Status>
Status checked(Status status) {
  require_sound_hdf5(status >= 0);
  return status;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

[[noreturn]] void refuse_other_files(const std::string& path) {
  fail("'{}' points to another file, which is never read. Save the model as one file", path);
}

/// Set when a link to another file is refused. Guarded by Hdf5Turn.
bool met_external_link = false;

herr_t refuse_link(const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) {
  met_external_link = true;
  return -1;
}

Handle open_object(hid_t file, const std::string& path, hid_t access) {
  met_external_link = false;
  const hid_t id = H5Oopen(file, path.c_str(), access);
  if (id < 0 && met_external_link) refuse_other_files(path);
  if (id < 0) fail("'{}' is missing or damaged. Save or download the file again", path);
  return Handle(id);
}

/// Makes HDF5 use the caller's memory wherever it would copy the file's image.
H5FD_file_image_callbacks_t borrowing(void* image) {
  using Operation = H5FD_file_image_op_t;
  return {[](size_t, Operation, void* same) { return same; },
          [](void* to, const void* from, size_t, Operation, void*) {
            return to == from ? to : nullptr;
          },
          [](void*, size_t, Operation, void*) -> void* { return nullptr; },
          [](void*, Operation, void*) -> herr_t { return 0; },
          [](void* same) { return same; },
          [](void*) -> herr_t { return 0; },
          image};
}

/// Each header is read about once, and a cache that holds them all costs more in fresh pages than
/// it saves.
void keep_cache_small(hid_t settings) {
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  checked(H5Pget_mdc_config(settings, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = size_t{64} << 10U;
  checked(H5Pset_mdc_config(settings, &cache));
}

#if H5_VERSION_GE(1, 12, 0)
hid_t open_at(hid_t file, uint64_t address) {
  H5O_token_t token{};
  checked(H5VLnative_addr_to_token(file, address, &token));
  return H5Oopen_by_token(file, token);
}
haddr_t target_of(hid_t group, const H5L_info_t& link) {
  haddr_t address = HADDR_UNDEF;
  H5VLnative_token_to_addr(group, link.u.token, &address);
  return address;
}
#else
hid_t open_at(hid_t file, uint64_t address) { return H5Oopen_by_addr(file, address); }
haddr_t target_of(hid_t /*group*/, const H5L_info_t& link) { return link.u.address; }
#endif

/// The addresses of a group's members, none of which is opened.
std::vector<uint64_t> members_at(hid_t file, uint64_t address) {
  std::vector<uint64_t> members;
  const auto collect = [](hid_t group, const char*, const H5L_info_t* link, void* list) noexcept {
    if (link->type == H5L_TYPE_HARD) {
      static_cast<std::vector<uint64_t>*>(list)->push_back(target_of(group, *link));
    }
    return 0;
  };
  const hid_t opened = open_at(file, address);
  if (opened < 0) return members;  // it may be of a later HDF5, and is refused if it is needed
  const Handle object(opened);
  if (H5Iget_type(object) == H5I_GROUP) {
    checked(H5Literate(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &members));
  }
  return members;
}

constexpr char kReferenceTag[] = "cnnscope reference";

/// Converts strings of variable length to our opaque type by leaving them as the file has them.
herr_t keep_references(hid_t, hid_t to, H5T_cdata_t* step, size_t, size_t, size_t, void*, void*,
                       hid_t) {
  if (step->command != H5T_CONV_INIT) return 0;
  const std::unique_ptr<char, herr_t (*)(void*)> tag(H5Tget_tag(to), H5free_memory);
  return tag && std::strcmp(tag.get(), kReferenceTag) == 0 ? 0 : -1;
}

/// Reads where an attribute's strings of variable length lie, and not the strings.
void read_heap_references(hid_t attribute, hid_t type, size_t width, void* references) {
  const Handle opaque(H5Tcreate(H5T_OPAQUE, width));
  checked(H5Tset_tag(opaque, kReferenceTag));
  [[maybe_unused]] static const herr_t once =
      checked(H5Tregister(H5T_PERS_SOFT, kReferenceTag, type, opaque, keep_references));
  checked(H5Aread(attribute, opaque, references));
}

/// Whether a type of number is one that processors have. Damage makes others.
bool is_usual_number(hid_t type) {
  const size_t bits = 8 * H5Tget_size(type);
  if (bits > 64 || !std::has_single_bit(bits) || H5Tget_precision(type) != bits) return false;
  if (H5Tget_class(type) == H5T_INTEGER) return true;
  const size_t exponent = bits == 16 ? 5 : bits == 32 ? 8 : 11, mantissa = bits - 1 - exponent;
  std::array<size_t, 5> fields{};
  checked(H5Tget_fields(type, &fields[0], &fields[1], &fields[2], &fields[3], &fields[4]));
  return fields == std::array<size_t, 5>{bits - 1, mantissa, exponent, 0, mantissa} &&
         H5Tget_ebias(type) == (size_t{1} << (exponent - 1)) - 1 &&
         H5Tget_norm(type) == H5T_NORM_IMPLIED;
}

/// Checks a data set that is not one run of bytes in the file.
void check_scattered(hid_t dataset, const std::string& path) {
  const Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) {
    refuse_other_files(path);
  }
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE &&
        filter != H5Z_FILTER_FLETCHER32) {
      fail(
          "'{}' is compressed with HDF5 filter {}, and only gzip is supported. Repack the file "
          "with h5repack -f NONE",
          path, filter);
    }
  }
}

Shape extents_of(hid_t dataset, const std::string& path) {
  const Handle space(H5Dget_space(dataset));
  hsize_t extents[H5S_MAX_RANK] = {};
  const int rank = checked(H5Sget_simple_extent_ndims(space));
  if (rank > limits::kRank)
    fail("'{}' has {} axes, past the limit of {}", path, rank, limits::kRank);
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  checked(H5Sget_simple_extent_dims(space, extents, nullptr));
  return {extents, extents + rank};
}

}  // namespace

bool Hdf5File::has_signature(std::string_view contents) { return hdf5_start(contents).has_value(); }

Hdf5File::Hdf5File(Bytes bytes) : bytes_(std::move(bytes)), guard_(bytes_.text()) {
  const Hdf5Turn turn;
  auto* image = const_cast<std::byte*>(bytes_.data.data());
  H5FD_file_image_callbacks_t callbacks = borrowing(image);
  const Handle settings(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(settings, 0, false));
  checked(H5Pset_file_image_callbacks(settings, &callbacks));
  checked(H5Pset_file_image(settings, image, bytes_.data.size()));
  keep_cache_small(settings);
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  checked(H5Pset_elink_cb(access, refuse_link, nullptr));
  // HDF5 tells images apart by name, and wants one that no real file has.
  const std::string name = fmt::format("/dev/null/{}", static_cast<const void*>(this));
  const Handle file(H5Fopen(name.c_str(), H5F_ACC_RDONLY, settings));
  guard_.check_newer_groups([&](uint64_t address) { return members_at(file, address); });
  id_ = file;
  H5Iinc_ref(id_);
  access_ = access;
  H5Iinc_ref(access_);
}

Hdf5File::~Hdf5File() {
  const Hdf5Turn turn;
  H5Pclose(access_);
  H5Fclose(id_);
}

bool Hdf5File::contains(const std::string& name_in_root) const {
  const Hdf5Turn turn;
  return checked(H5Lexists(id_, name_in_root.c_str(), access_)) > 0;
}

std::vector<std::string> Hdf5File::links(const std::string& group, bool deep) const {
  const Hdf5Turn turn;
  std::vector<std::string> paths;
  const auto collect = [](hid_t, const char* path, const H5L_info_t*, void* list) noexcept {
    auto& found = *static_cast<std::vector<std::string>*>(list);
    found.emplace_back(path);
    // The library recurses once for each level, so the walk stops before the stack runs out.
    const auto depth = std::count(found.back().begin(), found.back().end(), '/');
    return depth > 4 * limits::kModelNesting || std::ssize(found) > limits::kGraphNodes ? -1 : 0;
  };
  const Handle start = open_object(id_, group, access_);
  checked(deep ? H5Lvisit(start, H5_INDEX_NAME, H5_ITER_NATIVE, collect, &paths)
               : H5Literate(start, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &paths));
  return paths;
}

std::optional<std::vector<std::string>> Hdf5File::strings(const std::string& object,
                                                          const std::string& attribute) const {
  const Hdf5Turn turn;
  const Handle owner = open_object(id_, object, access_);
  if (checked(H5Aexists(owner, attribute.c_str())) == 0) return {};
  const Handle stored(H5Aopen(owner, attribute.c_str(), H5P_DEFAULT));
  const Handle space(H5Aget_space(stored));
  const size_t count = checked(H5Sget_simple_extent_npoints(space));
  std::vector<std::string> found;
  if (count == 0) return found;
  const Handle type(H5Aget_type(stored));
  const bool is_variable = H5Tis_variable_str(type) > 0;
  const size_t width = is_variable ? guard_.reference_bytes() : H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || width == 0 || count > bytes_.data.size() / width) {
    fail("the attribute '{}' is damaged. Save or download the file again", attribute);
  }
  std::string packed(count * width, '\0');
  if (is_variable) {
    read_heap_references(stored, type, width, packed.data());
  } else {
    checked(H5Aread(stored, type, packed.data()));
  }
  for (size_t at = 0, total = 0; at < packed.size(); at += width) {
    std::string_view text(&packed[at], width);
    if (is_variable) text = guard_.string_at(text);
    require_sound_hdf5((total += text.size()) <= bytes_.data.size());
    found.emplace_back(text.substr(0, text.find('\0')));
  }
  return found;
}

std::string Hdf5File::text(const std::string& object, const std::string& attribute) const {
  std::optional<std::vector<std::string>> found = strings(object, attribute);
  return found && !found->empty() ? std::move(found->front()) : "";
}

ConstantPtr Hdf5File::dataset(const std::string& path) const {
  const Hdf5Turn turn;
  const Handle dataset = open_object(id_, path, access_);
  const haddr_t offset = H5Dget_offset(dataset);
  const size_t file_size = bytes_.data.size();
  const bool contiguous = offset < file_size && H5Dget_storage_size(dataset) > 0;
  if (!contiguous) check_scattered(dataset, path);
  Shape shape = extents_of(dataset, path);
  const Handle type(H5Dget_type(dataset));
  const uint64_t count = element_count(shape);
  const uint64_t width = std::clamp<size_t>(H5Tget_size(type), 1, sizeof(double));
  if (count * width > (contiguous ? file_size - offset : file_size * kDeflateRatio)) {
    fail("'{}' is larger than the file can hold. Save or download the file again", path);
  }
  if (contiguous && std::endian::native == std::endian::little &&
      H5Tequal(type, H5T_IEEE_F32LE) > 0) {
    return Constant::mapped(std::move(shape), bytes_.data.data() + offset, bytes_.owner);
  }
  if (count * sizeof(float) > limits::kUnpackedBytes) {
    fail("'{}' unpacks past the limit of {} bytes", path, limits::kUnpackedBytes);
  }
  return Constant::lazy(shape, [file = shared_from_this(), path, shape] {
    return within(fmt::format("weight '{}'", path), [&] { return file->read(path, shape); });
  });
}

Tensor Hdf5File::read(const std::string& path, const Shape& shape) const {
  Tensor values(shape);
  if (values.size() == 0) return values;
  FileWatch::check();  // the guard vouches only for the bytes that it saw
  const Hdf5Turn turn;
  const Handle dataset = open_object(id_, path, access_);
  const Handle type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_FLOAT || kind == H5T_INTEGER) require_sound_hdf5(is_usual_number(type));
  // NumPy has no bfloat16, so Keras stores its bits as opaque pairs of bytes.
  const bool is_short = H5Tget_size(type) == 2 && H5Tget_order(type) != H5T_ORDER_BE;
  if (is_short && (kind == H5T_FLOAT || kind == H5T_OPAQUE)) {
    std::vector<uint16_t> bits(values.size());
    checked(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bits.data()));
    std::transform(bits.begin(), bits.end(), values.data(),
                   kind == H5T_FLOAT ? from_float16 : from_bfloat16);
  } else if (kind == H5T_FLOAT || kind == H5T_INTEGER) {
    checked(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  } else {
    fail("does not hold real numbers");
  }
  return values;
}

}  // namespace cnnscope::keras
