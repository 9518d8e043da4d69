#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "cnnscope/error.h"

namespace cnnscope {

/// One operation is past a limit. In a model, this costs only that layer and its dependants.
class LimitError : public Error {
 public:
  using Error::Error;
};

/// A model is damaged, or past a limit as a whole, so that no part of it can be used.
class ModelError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `work`, and puts "`place`: " before the message of any Error that it throws.
template <class Work>
decltype(auto) within(std::string_view place, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", place, error.what());
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace cnnscope
