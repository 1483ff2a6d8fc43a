#pragma once

#include <string_view>

/// The parts of every exported library, which the build takes from src/standalone.
namespace cinter::embedded {

[[nodiscard]] std::string_view runtime_object();
/// Empty in a build without CINTER_AARCH64.
[[nodiscard]] std::string_view aarch64_runtime_object();
[[nodiscard]] std::string_view types_header();
/// In these, `@name@` stands for what is particular to a model.
[[nodiscard]] std::string_view header_template();
[[nodiscard]] std::string_view source_template();

}  // namespace cinter::embedded
