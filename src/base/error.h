#pragma once

#include <format>
#include <stdexcept>
#include <utility>

namespace brume {

// A failure that is reported as a short paragraph: what, where, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  [[nodiscard]] virtual int exit_status() const { return 1; }
};

// The user's configuration or one of their files is at fault.
class InputError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] int exit_status() const override { return 2; }
};

// Training can make no more progress.
class DivergedError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] int exit_status() const override { return 3; }
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(std::format_string<const Args&...> text, const Args&... args) {
  throw Kind(std::vformat(text.get(), std::make_format_args(args...)));
}

}  // namespace brume
