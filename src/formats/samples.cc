#include <algorithm>
#include <set>
#include <system_error>
#include <tuple>

#include <fmt/format.h>

#include "base/error.h"
#include "base/mapping.h"
#include "cinter/files.h"
#include "formats/text.h"
#include "formats/weight_files.h"

namespace cinter {

namespace fs = std::filesystem;

Tensor read_raw(const fs::path& path, DType dtype, const fs::path& shape_path) {
  const std::string text = fmt::format("{}", fmt::join(read_lines(shape_path), " "));
  const auto shape = with_context(shape_path.string(), [&] { return parse_tuple(text); });
  return apart_from_its_file(map_raw(path, dtype, shape));
}

std::vector<std::string> list_samples(const fs::path& folder) try {
  // Ids of any length sort as numbers do.
  std::set<std::tuple<std::size_t, std::string, std::string>> order;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const std::string id = name.substr(0, name.find_first_not_of("0123456789"));
    if (id.empty() || name.find_first_of("_.") != id.size()) continue;
    const std::string number = id.substr(std::min(id.find_first_not_of('0'), id.size()));
    order.emplace(number.size(), number, id);
  }
  if (order.empty())
    fail("{}: there are no samples, whose files' names start with their number", folder.string());
  std::vector<std::string> ids;
  for (const auto& key : order) ids.push_back(std::get<2>(key));
  return ids;
} catch (const std::system_error& error) {
  fail("{}: can't list this folder: {}", folder.string(), error.code().message());
}

}  // namespace cinter
