// Exports a model as a shared library. The kernels are compiled to objects (or for CUDA, printed as
// source inside the plan), the plan is serialised with its weights, and a C wrapper is filled in
// from the templates in src/standalone. The system's C compiler links those with an embedded build
// of the runtime. Exporting to `model.so` also writes `model.h`, which declares `model_run`.

#include "driver/export.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/dim_text.h"
#include "base/error.h"
#include "base/instruction_sets.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "codegen/source/print.h"
#include "driver/backend.h"
#include "driver/c_folder.h"
#include "driver/embedded.h"
#include "driver/native.h"
#include "driver/options.h"
#include "driver/pipeline.h"
#include "formats/mapped_file.h"
#include "host/registry.h"
#include "passes/specialize.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

std::string prefix_of(const fs::path& library, const ExportOptions& how) {
  if (how.prefix.empty()) return Identifiers().fresh(library.stem().string());
  if (!is_identifier(how.prefix)) fail("the prefix '{}' is not a C identifier", how.prefix);
  return how.prefix;
}

/// Replaces each input dimension that a guard fixes to one value with that constant. A caller sees
/// a library's ports but not its guards, and a session derives its initial state from the ports.
Program with_pinned_sizes(Program program) {
  Substitution pinned;
  for (const Port& input : program.ports(program.inputs)) {
    for (const Dim& size : input.type.shape) {
      const std::optional<Symbol> symbol = as_symbol(size);
      for (const Guard& guard : program.guards) {
        if (!symbol || guard.relation != Guard::Relation::kEqual) continue;
        if (guard.lhs == size && guard.rhs.is_constant()) pinned.emplace(*symbol, guard.rhs);
        if (guard.rhs == size && guard.lhs.is_constant()) pinned.emplace(*symbol, guard.lhs);
      }
    }
  }
  return passes::with_sizes(std::move(program), pinned);
}

Program program_of(const Source& source, const Options& options, const NamedTensors& values) try {
  return with_pinned_sizes(passes::assume_no_broadcasting(source.program_with(values, options)));
} catch (const NeedsRun& need) {
  if (need.values.empty()) fail("{}. To export the model, fix its inputs' shapes", need.what());
  fail("{}. To export the model, give a value for the input '{}'", need.what(),
       fmt::join(need.values, "' and '"));
}

void expect_options_of_export(const Options& options, const ExportOptions& how) {
  refuse_options(options, {OptionKind::kRun},
                 "a library can't check itself, and takes its memory limit when it is opened");
  if (options.target == "cuda" && how.cpu != "native")
    fail("the option 'cpu' can't take effect: a library for CUDA has no kernels for a CPU");
  if (options.target == "cuda" || how.cpu != "native" || !options.tuning) {
    refuse_options(options, {OptionKind::kThreads},
                   "it only chooses what was tuned on this CPU. A library takes its threads when "
                   "it is opened");
  }
}

Target target_of(const Options& options, const ExportOptions& how) {
  if (options.device || (options.target != "cpu" && options.target != "cuda"))
    fail("only the targets 'cpu' and 'cuda' are exported");
  if (options.target == "cpu") {
    Target target = native::exported_target(how.cpu);
    if (target.is_arm() && embedded::aarch64_runtime_object().empty())
      fail("this build can't export for '{}': build with CINTER_AARCH64=ON", how.cpu);
    if (how.cpu == "native") target.tuning = Backend::chosen_by(options).target.tuning;
    return target;
  }
  Target target = typical_gpu(options.target).value();
  target.gpu->tf32 = options.tf32;
  return target;
}

void expect_no_callbacks(const plan::Block& block) {
  for (const plan::Instruction& instruction : block) {
    match(
        instruction.form,
        [](const plan::HostCall& call) {
          if (!is_built_in(call.name))
            fail("the custom op '{}' is a function of this process, and can't be exported",
                 call.name);
        },
        [](const plan::If& choice) {
          expect_no_callbacks(choice.then);
          expect_no_callbacks(choice.otherwise);
        },
        [](const plan::While& loop) { expect_no_callbacks(loop.body); }, [](const auto&) {});
  }
}

/// Every byte is an escape, so no name is ever code.
std::string literal(std::string_view text) {
  std::string escapes;
  for (const unsigned char byte : text) escapes += fmt::format("\\{:o}", byte);
  return '"' + escapes + '"';
}

std::string initializers(std::span<const Port> ports) {
  std::string text;
  for (const auto& [name, type] : ports) {
    std::string shape;
    std::string sizes;
    for (const Dim& size : type.shape) {
      shape += fmt::format("{},", size.is_constant() ? size.value() : -1);
      sizes += size.is_constant() ? "0," : literal(to_string(size)) + ',';
    }
    text += fmt::format("{{{}, \"{}\", {}, {}, {{{}}}, {{{}}}}},\n", literal(name),
                        name_of(type.dtype), size_of(type.dtype), type.rank(),
                        shape.empty() ? "0" : shape, sizes.empty() ? "0" : sizes);
  }
  return text;
}

/// A program with just the inputs of `program`, and the guards on their sizes.
Program signature_of(const Program& program) {
  Builder builder;
  Bindings sizes;
  for (const auto& [name, type] : program.ports(program.inputs)) {
    builder.input(name, type);
    for (const Dim& size : type.shape) {
      for (const Symbol& symbol : symbols_in(size)) sizes[symbol] = 0;
    }
  }
  for (const Guard& guard : program.guards) {
    if (is_decided(guard, sizes)) builder.require(guard);
  }
  return builder.program();
}

std::string needs_of(const Target& target) {
  std::string text;
  for (const auto& [name, test] : kInstructionSets) {
    if (target.has_feature(name)) text += fmt::format("NEED({}, \"{}\")\n", test, name);
  }
  return text;
}

/// Puts each field in the place of its `@name@`.
std::string fill(std::string_view text, const std::map<std::string_view, std::string>& fields) {
  std::string result;
  for (bool is_name = false; !text.empty(); is_name = !is_name) {
    const std::string_view part = text.substr(0, text.find('@'));
    result += is_name ? std::string_view(fields.at(part)) : part;
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return result;
}

}  // namespace

void export_library(const Source& source, const fs::path& library, const ExportOptions& how,
                    const Options& options) {
  if (library.extension() != ".so") fail("{}: a library's name must end in .so", library.string());
  expect_options_of_export(options, how);
  const std::string prefix = prefix_of(library, how);
  const Target target = target_of(options, how);
  const Program program = program_of(source, options, how.values);
  expect_applicable(options, program);
  const lower::Lowered lowered = lower_to_loops(program, target, options).lowered;
  plan::Plan plan = lowered.plan;
  expect_no_callbacks(plan.prepare.body);
  expect_no_callbacks(plan.main.body);

  const CFolder folder;
  std::vector<std::string> command = {target.is_arm() ? "aarch64-linux-gnu-gcc" : "cc",
                                      "-O1",
                                      "-fPIC",
                                      "-shared",
                                      "-s",
                                      "model.c",
                                      "runtime.o"};
  std::map<std::string_view, std::string> fields = {
      {"prefix", prefix},
      {"types", std::string(embedded::types_header())},
      {"inputs", initializers(plan.main.inputs)},
      {"outputs", initializers(plan.main.outputs)},
      {"signature", literal(to_string(signature_of(program)))},
      {"needs", needs_of(target)},
      {"open_device", target.gpu ? "cinter_rt_open_cuda" : "NULL"},
      {"declarations", ""},
      {"kernels", ""}};
  if (target.gpu) {
    plan.code = {source_backend::print_gpu(lowered.functions(), target.gpu->device)};
  } else {
    const std::vector<std::string> objects = native::compile(lowered.functions(), target);
    for (std::size_t i = 0; i < objects.size(); ++i)
      folder.write(command.emplace_back(fmt::format("{}.o", i)), objects[i]);
    for (const std::string& kernel : plan.kernels) {
      fields["declarations"] += fmt::format("Function {};\n", kernel);
      fields["kernels"] += kernel + ',';
    }
  }
  folder.write("plan", plan::save(plan));
  expect_weights_unchanged(program);
  fields["plan_bytes"] = std::to_string(fs::file_size(folder.file("plan")));

  const std::string header = fill(embedded::header_template(), fields);
  folder.write("model.h", header);
  folder.write("model.c", fill(embedded::source_template(), fields));
  folder.write("runtime.o",
               target.is_arm() ? embedded::aarch64_runtime_object() : embedded::runtime_object());
  folder.write("exports", fill("{ global: cinter_library_*; @prefix@_api_version; @prefix@_*puts;"
                               " @prefix@_create; @prefix@_output_shapes; @prefix@_run;"
                               " @prefix@_last_error; @prefix@_destroy; local: *; };",
                               fields));
  // The C++ library goes by the name that it has where no C++ compiler is installed.
  command.insert(command.end(),
                 {"-Wl,--version-script=exports,--gc-sections,-Bsymbolic,-z,noexecstack",
                  "-Wl,--no-undefined", "-l:libstdc++.so.6", "-lm", "-o", "model.so"});
  folder.run(std::move(command),
             target.is_arm() ? "Exporting for Arm links with it: install g++-aarch64-linux-gnu"
                             : "Exporting links with it: install gcc or clang");

  if (library.has_parent_path()) make_folder(library.parent_path());
  write_file_atomically(library, {map_file(folder.file("model.so")).bytes()});
  write_file_atomically(fs::path(library).replace_extension(".h"), {bytes_of(header)});
}

}  // namespace cinter
