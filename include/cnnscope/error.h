#pragma once

#include <stdexcept>

namespace cnnscope {

/// An input cannot be used. The message says where, what and, where there is one, the next step.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request itself is wrong, such as an unknown layer name or options that conflict.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace cnnscope
