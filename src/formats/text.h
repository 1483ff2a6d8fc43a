#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The bits of text that several formats share.
namespace cinter {

[[nodiscard]] std::string_view trimmed(std::string_view text);

/// The Python tuple of sizes that `text` starts with, which it removes.
[[nodiscard]] std::vector<std::int64_t> take_tuple(std::string_view& text);
/// The same, where nothing else is in the text.
[[nodiscard]] std::vector<std::int64_t> parse_tuple(std::string_view text);
[[nodiscard]] std::string as_tuple(std::span<const std::int64_t> shape);

/// Looks only at the path's text. Symbolic links may lead anywhere, as those of a model cache do.
[[nodiscard]] bool stays_in_its_folder(const std::filesystem::path& path);

}  // namespace cinter
