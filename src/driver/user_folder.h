#pragma once

#include <cstdlib>
#include <filesystem>

namespace cinter {

/// The folder that the variable `own` names. Else `name` in that of the variable `standard`, whose
/// default is `usual` in the user's home. Empty if there is no home either.
[[nodiscard]] inline std::filesystem::path user_folder(const char* own, const char* standard,
                                                       const char* usual, const char* name) {
  using Path = std::filesystem::path;
  for (const auto& [variable, below] :
       {std::pair(own, Path()), {standard, name}, {"HOME", Path(usual) / name}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != 0) return folder / below;
  }
  return {};
}

}  // namespace cinter
