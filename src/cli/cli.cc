#include "cli/cli.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <limits>
#include <new>
#include <string>
#include <string_view>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/request.h"

namespace cinter::cli {
namespace {

/// Each use of the flag takes one value, so that a path may follow it.
CLI::Option* add_repeated(CLI::App& command, const std::string& flag, const std::string& form,
                          std::vector<std::string>& values, const std::string& help) {
  return command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

CLI::Option* add_file_flag(CLI::App& command, const std::string& flag, const std::string& form,
                           std::string& path, const std::string& help) {
  const auto is_named = [](const std::string& text) {
    return std::string(text.empty() ? "expected the name of a file" : "");
  };
  return command.add_option(flag, path, help)->type_name(form)->check(is_named);
}

void add_signature_flags(CLI::App& command, Request& request) {
  add_repeated(command, "--dim", "NAME=N", request.dims, "Fix a named dimension");
  add_repeated(command, "--shape", "INPUT=1x8", request.shapes, "Fix an input's shape");
  add_repeated(command, "--outputs", "A,B", request.outputs, "Compute only these outputs")
      ->delimiter(',');
  command.add_flag("--json", request.json, "Print one JSON object");
}

void add_compile_flags(CLI::App& command, Request& request) {
  command
      .add_option("MODEL", request.path,
                  "An .onnx, .pt2 or .cir file, a Paddle model or its folder, or an exported .so")
      ->required();
  command
      .add_option("--target", request.target,
                  "cpu (the default), C built by cc, a GPU, or the interpreter")
      ->type_name("cpu|c|cuda|opencl|reference");
  command.add_option("--threads", request.threads, "By default, one for each CPU")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  command
      .add_option("--precision", request.precision, "Of the layers with weights. By default, f32")
      ->type_name("f32|f16|bf16|i16|i8|i4");
  add_repeated(command, "--keep-f32", "LAYER,LAYER", request.keep_f32,
               "Layers to leave in f32. A last * matches any end")
      ->delimiter(',');
  command.add_flag("--verbose", request.verbose,
                   "Summarise each weight, before and after --precision");
  command.add_flag("--no-fusion", request.no_fusion, "Make each op a kernel of its own");
  add_repeated(command, "--likely-shape", "INPUT=1x8", request.likely_shapes,
               "Plan for an input of this shape, and serve any");
  command.add_flag("--no-tuning", request.no_tuning, "Leave out what `cinter tune` has found");
  add_repeated(command, "--skip", "PASS,PASS", request.skip, "Leave out these graph passes")
      ->delimiter(',');
  command.add_flag("--tf32", request.tf32, "Let a GPU round the operands of large matmuls");
  command.add_flag("--no-cache", request.no_cache, "Neither read nor write compiled code on disk");
  add_signature_flags(command, request);
}

void add_input_flags(CLI::App& command, Request& request) {
  add_repeated(command, "--input", "NAME=FILE.npy", request.inputs, "Read an input from a file");
  command
      .add_option("--memory-limit", request.memory_limit,
                  "Refuse a run that needs more, as in 2GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("BYTES");
  command.add_flag("--random-inputs", request.random_inputs,
                   "Make seeded random values for the other inputs");
  command
      .add_option("--check", request.check,
                  "Check each kernel: true, or as in 'rtol=1e-4;nan=true'")
      ->type_name("SETTINGS");
}

/// Gives `--input-dir`.
CLI::Option* add_sample_flags(CLI::App& command, Request& request) {
  CLI::Option* inputs = add_file_flag(command, "--input-dir", "DIR", request.input_dir,
                                      "Check on each sample N, whose inputs are N_NAME.npy")
                            ->excludes("--random-inputs");
  add_file_flag(command, "--expected-dir", "DIR", request.expected_dir,
                "Compare with these outputs and intermediates, and not with the model in f32")
      ->needs(inputs);
  return inputs;
}

void expect_model_is_spared(const Request& request) {
  std::error_code is_new;
  for (const std::string& result : {request.html, request.trace}) {
    if (std::filesystem::equivalent(result, request.path, is_new))
      fail("{} is the model, and would be overwritten", result);
  }
}

Outcome execute(int argc, const char* const* argv) {
  CLI::App app("Compiles a deep-learning model into a few fused native kernels.", "cinter");
  app.set_version_flag("--version", "cinter " CINTER_VERSION);
  app.require_subcommand(0, 1);

  Request request;
  Outcome result;
  const auto add_command = [&](const char* name, const char* help,
                               Outcome (*command)(const Request&)) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&, command] {
      expect_model_is_spared(request);
      result = command(request);
    });
  };

  CLI::App& run_app = add_command("run", "Run a model, and write NAME.npy for each output", run);
  add_compile_flags(run_app, request);
  add_input_flags(run_app, request);
  CLI::Option* input_dir = add_file_flag(run_app, "--input-dir", "DIR", request.input_dir,
                                         "Run each sample N, whose inputs are N_NAME.npy")
                               ->excludes("--random-inputs");
  run_app
      .add_flag("--skip-finished", request.skip_finished,
                "Leave out samples that have their outputs")
      ->needs(input_dir);
  run_app.add_option("--output-dir", request.output_dir, "By default, the current folder")
      ->type_name("DIR");

  CLI::App& check_app = add_command(
      "check", "Prove each kernel, and measure the error. By default, on random inputs", check);
  add_compile_flags(check_app, request);
  add_input_flags(check_app, request);
  add_sample_flags(check_app, request);
  const auto is_an_error = [](const std::string& text) {
    return std::string(std::strtod(text.c_str(), nullptr) >= 0 ? "" : "expected 0 or more");
  };
  check_app
      .add_option("--max-error", request.max_error,
                  "Fail if an output's relative RMS error is past this, and find layers to keep")
      ->check(is_an_error)
      ->type_name("E");
  check_app.add_option("--repro-dir", request.repro_dir, "Write each failing group there, shrunk")
      ->type_name("DIR");

  CLI::App& bench_app = add_command("bench", "Time a model, on random inputs by default", bench);
  add_compile_flags(bench_app, request);
  add_input_flags(bench_app, request);
  bench_app.add_flag("--profile", request.profile, "Also time each kernel");
  add_file_flag(bench_app, "--trace", "FILE.json", request.trace, "Write a Chrome trace of a run");

  CLI::App& tune_app = add_command("tune", "Search for faster schedules, for later loads", tune);
  add_compile_flags(tune_app, request);
  add_input_flags(tune_app, request);
  for (const char* flag : {"--check", "--no-tuning"})
    tune_app.remove_option(tune_app.get_option(flag));
  tune_app.add_option("--seconds", request.seconds, "How long it may take. By default, 60")
      ->check(CLI::Range(0.001, 1e6).description(""))
      ->type_name("N");

  CLI::App& explain_app = add_command("explain", "Show a model at one stage of compiling", explain);
  add_compile_flags(explain_app, request);
  CLI::Option* stage = explain_app.add_option("--stage", request.stage, "By default, groups")
                           ->type_name("graph|groups|loops|llvm|asm|c|cuda|opencl|plan|dot");
  CLI::Option* html = add_file_flag(explain_app, "--html", "FILE", request.html,
                                    "Write a page with the groups, a profile and any check")
                          ->excludes(stage);
  add_input_flags(explain_app, request);
  add_sample_flags(explain_app, request)->needs("--check");
  for (const char* flag : {"--random-inputs", "--check", "--memory-limit"})
    explain_app.get_option(flag)->needs(html);

  CLI::App& compile_app =
      add_command("compile", "Write a model as a shared library, with a C header", compile);
  add_compile_flags(compile_app, request);
  add_file_flag(compile_app, "-o,--output", "FILE.so", request.library, "The header goes beside it")
      ->required();
  compile_app
      .add_option(
          "--cpu", request.cpu,
          "Those to hold kernels for, with commas between. By default, x86-64-v3 and this one")
      ->type_name("native|x86-64-v3|neoverse-v1|...");
  compile_app
      .add_option("--prefix", request.prefix, "Of its functions. By default, the file's name")
      ->type_name("NAME");
  add_repeated(compile_app, "--input", "NAME=FILE.npy", request.inputs, "Fix an input's value");

  CLI::App& inspect_app =
      add_command("inspect", "Show a model's signature, or the tensors of a file", inspect);
  inspect_app
      .add_option("PATH", request.path,
                  "A model, a .npy or .safetensors file, or a folder of weights")
      ->required();
  inspect_app.add_flag("--full", request.full, "Print every element of a tensor");
  add_signature_flags(inspect_app, request);

  // `cinter/__main__.py` takes this one before it gets here.
  app.add_subcommand("generate", "Chat with a language model, or have it continue a text")
      ->allow_extras()
      ->callback(
          [] { fail("`generate` is in the Python package: pip install 'cinter[generate]'"); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    fail("{} (see --help)", error.what());
  }
  if (app.get_subcommands().empty())
    fail("expected run, check, bench, tune, explain, compile, inspect or generate (see --help)");
  return result;
}

int report(std::string_view message, int status) {
  fmt::print(stderr, "error: {}\n", message);
  return status;
}

}  // namespace

int main(int argc, const char* const* argv) {
  try {
    const auto [result, status] = execute(argc, argv);
    if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() ||
        std::fflush(stdout) != 0) {
      fail("can't write to standard output");
    }
    return status;
  } catch (const Error& error) {
    return report(error.what(), status_of(error));
  } catch (const std::bad_alloc&) {
    return report("out of memory", kBadInput);
  } catch (const std::exception& error) {
    return report(fmt::format("internal error: {}", error.what()), kOurFault);
  }
}

}  // namespace cinter::cli
