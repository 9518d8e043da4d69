#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// Whether the file starts as a .npy file does. False if it cannot be read.
bool is_npy(const std::filesystem::path& path);
/// Reads booleans, integers or floats of any byte order and axis order as float32.
Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

struct NamedArray {
  std::string name;
  /// Empty for an entry that is not an array of numbers, and `problem` then says why.
  Tensor values;
  std::string problem = {};
};

/// The entries of a .npz file, compressed or not, in the file's order. Pickles are never loaded.
std::vector<NamedArray> read_npz(const std::filesystem::path& path);

/// Writes a .npz file one array at a time. The file appears only on commit().
class NpzWriter {
 public:
  explicit NpzWriter(const std::filesystem::path& path);
  ~NpzWriter();

  /// `name` is the array's key in NumPy.
  void add(const std::string& name, const Tensor& tensor);
  void commit();

 private:
  struct Archive;
  std::unique_ptr<Archive> archive_;
};

}  // namespace cnnscope
