#include "cli/sample_files.h"

#include <system_error>

#include <fmt/format.h>

#include "cinter/files.h"
#include "cli/output_files.h"

namespace cinter::cli {

namespace fs = std::filesystem;

std::vector<fs::path> files_of(const fs::path& folder, const std::string& id,
                               const std::vector<TensorInfo>& ports) {
  std::vector<fs::path> files;
  for (const TensorInfo& port : ports)
    files.push_back(folder / fmt::format("{}_{}", id, file_name(port.name, files.size())));
  return files;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

NamedTensors read_sample(const Trial& trial, const fs::path& folder, const std::string& id) {
  NamedTensors feeds = trial.inputs();
  const auto read = [&](const std::vector<TensorInfo>& ports, bool is_needed) {
    const std::vector<fs::path> files = files_of(folder, id, ports);
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (is_file(files[i]) || (is_needed && !feeds.contains(ports[i].name)))
        feeds[ports[i].name] = read_npy(files[i]);
    }
  };
  read(trial.model().inputs(), true);
  read(trial.model().optional_inputs(), false);
  return feeds;
}

}  // namespace cinter::cli
