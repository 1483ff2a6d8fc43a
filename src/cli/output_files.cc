#include "cli/output_files.h"

#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

#include "base/dtype.h"
#include "base/error.h"
#include "cinter/files.h"

namespace cinter::cli {
namespace {

namespace fs = std::filesystem;

/// A new folder inside another, which goes away with all that it still holds.
class Drafts {
 public:
  explicit Drafts(const fs::path& parent) : path_((parent / ".cinter-XXXXXX").string()) {
    fs::create_directories(parent);
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  }
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;
  ~Drafts() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path of(const fs::path& file) const { return path_ / file.filename(); }

 private:
  std::string path_;
};

}  // namespace

std::string file_name(std::string_view name, std::size_t position) {
  constexpr std::size_t kLongest = 230;
  std::string stem;
  for (const unsigned char c : name) {
    const bool inside_character = (c & 0xC0) == 0x80 && stem.size() < kLongest + 4;
    if (stem.size() >= kLongest && !inside_character) {
      return fmt::format("{}%~{}.npy", stem, position);
    }
    const bool special = c == '/' || c == '%' || c < ' ' || (c == '.' && stem.empty());
    stem += special ? fmt::format("%{:02X}", c) : std::string(1, static_cast<char>(c));
  }
  return stem + ".npy";
}

std::vector<fs::path> write_outputs(const fs::path& folder, std::span<const TensorInfo> ports,
                                    std::span<const Tensor> tensors,
                                    const std::string& prefix) try {
  std::vector<fs::path> files;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    files.push_back(folder / (prefix + file_name(ports[i].name, i)));
    if (!is_in_numpy(ports[i].dtype)) {
      fail("output '{}': a .npy file can't hold {}; leave it out with --outputs", ports[i].name,
           name_of(ports[i].dtype));
    }
    if (fs::is_directory(files[i])) fail("{}: this is a folder, not a file", files[i].string());
  }

  const Drafts drafts(folder);
  for (std::size_t i = 0; i < files.size(); ++i) write_npy(drafts.of(files[i]), tensors[i]);
  for (const fs::path& file : files) fs::rename(drafts.of(file), file);
  return files;
} catch (const std::system_error& error) {
  fail("{}: can't write in this folder: {}", folder.string(), error.code().message());
}

}  // namespace cinter::cli
