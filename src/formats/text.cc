#include "formats/text.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "base/error.h"
#include "base/type.h"
#include "cinter/files.h"
#include "formats/mapped_file.h"

namespace cinter {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<int64_t> take_tuple(std::string_view& text) {
  const auto accept = [&](char c) {
    text = trimmed(text);
    if (!text.starts_with(c)) return false;
    text = trimmed(text.substr(1));
    return true;
  };
  if (!accept('(')) fail("the shape is not a tuple");
  std::vector<int64_t> shape;
  for (bool more = true; !accept(')'); more = accept(',')) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
    if (!more || error != std::errc()) fail("the shape is not a tuple of sizes");
    if (shape.size() > kMaxRank) fail("the rank is past the limit of {}", kMaxRank);
    text = {end, text.end()};
    accept('L');  // Python 2 put it after long integers.
  }
  return shape;
}

std::vector<int64_t> parse_tuple(std::string_view text) {
  std::vector<int64_t> shape = take_tuple(text);
  if (!text.empty()) fail("more follows the shape");
  return shape;
}

std::string as_tuple(std::span<const int64_t> shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

bool stays_in_its_folder(const std::filesystem::path& path) {
  return !path.empty() && path.native().find('\0') == std::string::npos && !path.is_absolute() &&
         std::count(path.begin(), path.end(), "..") == 0;
}

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  std::string_view text = file.text();
  if (text.find('\0') != std::string_view::npos)
    fail("{}: this is UTF-16, or no text at all: save it as UTF-8", path.string());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    lines.emplace_back(trimmed(line));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  }
  file.expect_unchanged();
  return lines;
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

}  // namespace cinter
