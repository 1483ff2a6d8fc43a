#include "driver/tuning_file.h"

#include <span>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "driver/user_folder.h"
#include "formats/mapped_file.h"

namespace cinter {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

Choices choices_in(const Json& entry) {
  Choices choices;
  for (const auto& [name, member, most] : kChoiceFields) {
    choices.*member = entry.value(name, int64_t{0});
    if (choices.*member < 0 || choices.*member > most) fail("'{}' is not from 0 to {}", name, most);
  }
  return choices;
}

/// By the number of threads.
std::map<std::string, Tuning> read_all(const std::filesystem::path& path) {
  std::map<std::string, Tuning> all;
  if (std::error_code unreachable; !std::filesystem::exists(path, unreachable)) return all;
  const MappedFile file = map_file(path);
  try {
    const Json document =
        Json::parse(std::string_view(static_cast<const char*>(file.data.get()), file.size));
    if (document.at("version") != kVersion)
      fail("its version is {}, and not {}", document.at("version").dump(), kVersion);
    for (const auto& [threads, kernels] : document.at("threads").items()) {
      for (const auto& [key, entry] : kernels.items()) all[threads][key] = choices_in(entry);
    }
  } catch (const std::exception& error) {
    fail("{}: this tuning file can't be used ({}): delete it, or switch tuning off", path.string(),
         error.what());
  }
  return all;
}

}  // namespace

std::filesystem::path tuning_path(const Target& target) {
  const std::string name =
      fmt::format("{}-{}bit-{}k.json", target.cpu, 8 * target.vector_bytes, target.l2_bytes >> 10);
  const std::filesystem::path folder =
      user_folder("CINTER_TUNING_DIR", "XDG_DATA_HOME", ".local/share", "cinter/tuning");
  return folder.empty() ? folder : folder / name;
}

Tuning read_tuning(const std::filesystem::path& path, int threads) {
  return read_all(path)[std::to_string(threads)];
}

void save_tuning(const std::filesystem::path& path, int threads, const Tuning& tuning) {
  std::map<std::string, Tuning> all = read_all(path);
  for (const auto& [key, choices] : tuning) all[std::to_string(threads)][key] = choices;
  Json document = {{"version", kVersion}, {"threads", Json::object()}};
  for (const auto& [count, kernels] : all) {
    for (const auto& [key, choices] : kernels) {
      for (const ChoiceField& field : kChoiceFields)
        document["threads"][count][key][field.name] = choices.*field.member;
    }
  }
  const std::string text = document.dump(1) + "\n";
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

}  // namespace cinter
