#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/array_file.h"

namespace cnnscope {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Tensor decode_npy(std::string_view file);
/// Numbers of a NumPy type such as ">i2", in C or Fortran order.
Tensor decode_numbers(std::string_view data, std::string_view type, const Shape& shape,
                      bool fortran_order);
/// Whether the file that starts so holds unsigned bytes.
bool is_uint8_npy(std::string_view start);
std::vector<NamedArray> decode_npz(std::string_view file);
/// The size of one value in the file that starts so, or the least there is if that does not tell.
size_t npy_item_bytes(std::string_view start);
/// What a .npy file holds before the values.
std::string npy_header(const Tensor& tensor);
std::string_view bytes_of(const Tensor& tensor);

}  // namespace cnnscope
