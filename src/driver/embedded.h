#pragma once

#include <array>
#include <string_view>

/// The parts of every exported library, which the build takes from src/standalone.
namespace cinter::embedded {

struct Runtime {
  std::string_view object;  ///< With all that it needs of the C++ library.
  /// Libraries with the symbols of glibc 2.28 and no code: libc, libm, libpthread, libdl and ld.so.
  std::array<std::string_view, 5> glibc;
};

/// That for Arm is empty in a build without CINTER_AARCH64.
[[nodiscard]] Runtime runtime(bool is_arm);
[[nodiscard]] std::string_view types_header();
/// In these, `@name@` stands for what is particular to a model.
[[nodiscard]] std::string_view header_template();
[[nodiscard]] std::string_view source_template();

}  // namespace cinter::embedded
