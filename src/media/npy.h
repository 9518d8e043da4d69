#pragma once

#include <string>
#include <string_view>

#include "cnnscope/tensor.h"

namespace cnnscope {

Tensor decode_npy(std::string_view file);
/// What a .npy file holds before the values.
std::string npy_header(const Tensor& tensor);
std::string_view bytes_of(const Tensor& tensor);

}  // namespace cnnscope
