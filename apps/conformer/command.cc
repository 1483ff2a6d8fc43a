#include "conformer/command.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include "conformer/recognizer.h"

namespace conformer {
namespace {

using namespace cinter;
namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr double kSecondsInAFrame = 0.01;

struct Request {
  fs::path model_dir;
  fs::path input_dir;
  fs::path output_dir = ".";
  Options options;
};

/// A batch of utterances.
struct Sample {
  Tensor features;
  Tensor lengths;
  std::vector<std::string> names;
};

Sample read_sample(const fs::path& folder, const std::string& id) {
  const auto file = [&](const char* ending) { return folder / (id + ending); };
  Sample sample{read_raw(file(".dat"), DType::kF32, file("_shape.txt")),
                read_raw(file("_len.dat"), DType::kI32, file("_len_shape.txt")),
                read_lines(file("_wav.txt"))};
  std::erase(sample.names, "");
  if (std::ssize(sample.names) != sample.lengths.size()) {
    throw Error(fmt::format("{} has {} names for {} utterances", file("_wav.txt").string(),
                            sample.names.size(), sample.lengths.size()));
  }
  return sample;
}

/// Prints it, and gives the exit status.
int report(const std::string& place, const std::exception& error) {
  fmt::print(stderr, "error: {}{}\n", place, error.what());
  const auto* ours = dynamic_cast<const Error*>(&error);
  if (ours && ours->kind() == Error::Kind::kMismatch) return 1;
  return ours && ours->kind() == Error::Kind::kInternal ? 3 : 2;
}

/// A bad sample is reported, and the rest go on.
int transcribe(const Request& request) {
  const std::vector<std::string> ids = list_samples(request.input_dir);
  const Recognizer recognizer(load_weights(request.model_dir), request.options);
  fs::create_directories(request.output_dir);

  std::vector<std::string> lines;
  std::chrono::duration<double> busy{};
  double frames = 0;
  int status = 0;
  for (std::size_t done = 0; const std::string& id : ids) {
    if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "{} of {}\r", ++done, ids.size());
    try {
      const auto [features, lengths, names] = read_sample(request.input_dir, id);
      const Clock::time_point start = Clock::now();
      const auto [log_probs, tokens] = recognizer.run(features, lengths);
      busy += Clock::now() - start;
      for (const std::int32_t length : lengths.elements<std::int32_t>()) frames += length;

      write_npy(request.output_dir / (id + "_log_probs.npy"), log_probs);
      for (std::size_t i = 0; i < names.size(); ++i)
        lines.push_back(fmt::format("{}:{}\n", names[i], fmt::join(tokens[i], " ")));
    } catch (const Error& error) {
      status = std::max(status, report(fmt::format("sample {}: ", id), error));
    }
  }
  if (lines.empty() && status != 0) return status;

  write_text(request.output_dir / "token_id.txt", fmt::to_string(fmt::join(lines, "")));
  const double speech = frames * kSecondsInAFrame;
  fmt::print("{} utterances, {:.2f} s of speech in {:.3f} s: real-time factor {:.4f}\n",
             lines.size(), speech, busy.count(), speech > 0 ? busy.count() / speech : 0);
  return status;
}

}  // namespace

int main(int argc, const char* const* argv) {
  Request request;
  Options& options = request.options;
  CLI::App app("Transcribes a folder of samples with a WeNet conformer.", "cinter-conformer");
  app.add_option("MODEL_DIR", request.model_dir, "Has the folder model_weights")->required();
  app.add_option("INPUT_DIR", request.input_dir, "Has N.dat and the other files of each sample N")
      ->required();
  app.add_option("--output-dir", request.output_dir, "By default, the current folder");
  app.add_option("--target", options.target, "cpu (the default), c, cuda, opencl or reference");
  app.add_option("--threads", options.threads, "By default, one for each CPU");
  app.add_option("--precision", options.precision, "f32 (the default), f16, bf16, i16, i8 or i4");
  app.add_option("--keep-f32", options.keep_f32,
                 "Layers to leave in f32, as in ctc.ctc_lo,encoder.embed*")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_flag("--verbose", options.verbose, "Summarise each weight, before and after --precision");
  try {
    app.parse(argc, argv);
    return transcribe(request);
  } catch (const CLI::CallForHelp& help) {
    return app.exit(help);
  } catch (const std::exception& error) {
    return report("", error);
  }
}

}  // namespace conformer
