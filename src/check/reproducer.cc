#include "check/reproducer.h"

#include <algorithm>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/tensor.h"
#include "cinter/files.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "ops/ops.h"
#include "reference/elements.h"

namespace cinter::check {
namespace {

namespace fs = std::filesystem;

/// An input whose dtype `.npy` lacks is stored in a wider dtype and cast back.
Case as_file(const Case& ops, bool as_one_kernel) {
  Builder builder;
  std::vector<Value> arguments;
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : ops.program.ports(ops.program.inputs)) {
    const DType stored = is_in_numpy(type.dtype) ? type.dtype : arithmetic_type(type.dtype);
    arguments.push_back(ops::cast(builder.input(name, {stored, type.shape}), type.dtype));
    inputs.push_back(reference::cast(ops.inputs[inputs.size()], stored));
  }
  std::vector<Value> results;
  if (as_one_kernel) {
    results = builder.emit_all(op::Fusion{std::make_shared<const Program>(ops.program)}, arguments);
  } else {
    const std::vector<Value> values = splice(ops.program, arguments, builder);
    for (const Program::Named& output : ops.program.outputs)
      results.push_back(values[output.value]);
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    builder.output(ops.program.outputs[i].name, results[i]);
  return {std::move(builder).build(), std::move(inputs)};
}

/// The options that still mean something for a part of the model.
Options options_for(const Program& part, const Options& whole) {
  Options options{
      .target = whole.target, .device = whole.device, .threads = whole.threads, .tf32 = whole.tf32};
  const std::vector<std::string> sources = sources_of(part);
  const auto is_here = [&](const std::string& node) {
    return std::ranges::count(sources, node) > 0;
  };
  for (const LoopPass& pass : whole.loop_passes) {
    if (std::ranges::all_of(pass.nodes, is_here)) options.loop_passes.push_back(pass);
  }
  return options;
}

void write_text(const fs::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    fail("{}: can't write this file", path.string());
}

}  // namespace

fs::path write_reproducer(const Case& group, bool as_one_kernel, const Options& options,
                          const Settings& settings, const Replay& fails,
                          const fs::path& folder) try {
  const auto part_fails = [&](const Case& part) {
    try {
      return fails(as_file(part, as_one_kernel), options_for(part.program, options));
    } catch (const Error&) {
      return false;  // An error is a different failure from the one being shrunk.
    }
  };
  const Case smallest = as_file(shrink(group, part_fails), as_one_kernel);

  fs::create_directories(folder);
  std::string command = fmt::format("cinter check repro.cir --target {}{} --check '{}'",
                                    options.device ? "TARGET" : options.target,
                                    options.tf32 ? " --tf32" : "", to_string(settings));
  for (std::size_t i = 0; i < smallest.inputs.size(); ++i) {
    const std::string& name = smallest.program.inputs[i].name;
    write_npy(folder / (name + ".npy"), smallest.inputs[i]);
    command += fmt::format(" --input {0}={0}.npy", name);
  }
  write_text(folder / "replay.sh",
             fmt::format("#!/bin/sh\ncd \"$(dirname \"$0\")\" && {}\n", command));
  fs::permissions(folder / "replay.sh", fs::perms::owner_exec, fs::perm_options::add);
  write_text(folder / "repro.cir", fmt::format("# {}\n{}", command, to_string(smallest.program)));
  return folder / "repro.cir";
} catch (const std::system_error& error) {
  fail("{}: can't write in this folder: {}", folder.string(), error.code().message());
}

}  // namespace cinter::check
