#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/tensor.h"

// Classic image filters, at any size and for 1 to 3 spatial axes.
namespace cnnscope {

std::vector<std::string> filter_names();
/// Throws UsageError if there is no such filter, or none of this size.
Tensor named_filter(std::string_view name, const Shape& size);

/// How a kernel's last two axes connect channels.
enum class KernelLayout { in_out, out_in, in_multiplier };

/// A kernel of this shape that applies one filter to each channel alone or, where the counts of
/// channels differ, to their mean.
Tensor kernel_of_filter(const Tensor& filter, const Shape& shape, KernelLayout layout);

}  // namespace cnnscope
