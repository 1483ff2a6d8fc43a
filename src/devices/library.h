#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cinter::devices {

/// A shared library that is loaded at run time, and stays loaded.
class Library {
 public:
  /// Loads the first of `names` that there is. Otherwise the error gives `advice`.
  Library(const std::vector<std::string>& names, std::string_view advice);

  /// NVIDIA's pip wheels put their libraries in `folder`/nvidia/*/lib, where the loader does not
  /// look. From now on, a name that it can't find is sought there.
  static void search_packages_in(std::string folder);

  /// Converts to any function pointer. A missing symbol is an error.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };
  [[nodiscard]] Symbol operator[](const char* symbol) const;

 private:
  std::string name_;
  void* handle_ = nullptr;
};

/// The drivers' threads and handles don't survive a fork. This notes the process that
/// made it.
class OneProcess {
 public:
  explicit OneProcess(std::string_view driver);

  [[nodiscard]] bool is_this_one() const;
  void expect() const;

 private:
  std::string_view driver_;
  int forks_;
};

}  // namespace cinter::devices
