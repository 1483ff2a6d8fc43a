#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cinter/model.h"

namespace cinter::cli {

/// The command line, with its values as they were typed.
struct Request {
  std::string path;
  std::string target = Options().target;
  int threads = 0;
  std::string precision = Options().precision;
  std::vector<std::string> keep_f32;
  bool verbose = false;
  bool no_fusion = false;
  bool no_tuning = false;
  bool no_cache = false;
  std::int64_t memory_limit = 0;
  bool tf32 = false;
  std::vector<std::string> skip;
  std::vector<std::string> dims;    ///< NAME=N
  std::vector<std::string> shapes;  ///< INPUT=1x8
  std::vector<std::string> likely_shapes;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;  ///< NAME=FILE.npy
  bool random_inputs = false;
  std::string input_dir;
  std::string expected_dir;
  std::optional<double> max_error;
  std::string output_dir = ".";
  bool skip_finished = false;
  std::string stage = "groups";
  std::string check;
  std::string repro_dir;
  double seconds = 60;
  bool profile = false;
  std::string trace;
  std::string html;
  std::string library;
  std::string cpu;
  std::string prefix;
  bool full = false;
  bool json = false;
};

[[nodiscard]] Options options_of(const Request& request);

/// Reads the files of `--input`. Both a name and a path may hold a `=`, so it takes the `names`
/// of the model's inputs to tell where one ends.
[[nodiscard]] NamedTensors read_inputs(const Request& request,
                                       const std::vector<std::string>& names);

}  // namespace cinter::cli
