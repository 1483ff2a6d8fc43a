#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace cinter {

/// A new folder for the system's C compiler to work in. Only this user can enter it, and it is
/// removed with all that it holds.
class CFolder {
 public:
  CFolder();
  CFolder(const CFolder&) = delete;
  CFolder& operator=(const CFolder&) = delete;
  ~CFolder();

  [[nodiscard]] std::filesystem::path file(std::string_view name) const { return path_ / name; }
  void write(std::string_view name, std::string_view bytes) const;

  /// Runs `command` in here, with no shell. If there is no such program, the error gives `advice`.
  void run(std::vector<std::string> command, std::string_view advice) const;

 private:
  std::filesystem::path path_;
};

}  // namespace cinter
