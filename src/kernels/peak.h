#pragma once

// The machine's limits, measured now on the threads of the current ThreadScope.
namespace cnnscope::kernels {

/// Floating-point operations a second, counting two for each multiply-add. Takes about 50 ms.
double peak_flops();

/// Bytes read plus bytes written each second, when copying an array larger than the caches.
double peak_copy_bytes_per_second();

}  // namespace cnnscope::kernels
