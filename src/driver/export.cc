// Exports a model as a shared library. For each CPU, the kernels are compiled to objects (or for
// CUDA, printed as source inside the plan) and the plan is serialised. The weights stand once,
// ahead of the plans. A C wrapper is filled in from the templates in src/standalone, and
// `link_library` does the rest. Exporting to `model.so` also writes `model.h`, which declares
// `model_run`.

#include "driver/export.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/dim_text.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/instruction_sets.h"
#include "base/overloaded.h"
#include "base/progress.h"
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

std::vector<std::string> cpus_of(const ExportOptions& how) {
  if (how.cpu.empty()) return {"x86-64-v3", "native"};
  std::vector<std::string> cpus;
  for (const auto part : std::views::split(how.cpu, ',')) {
    std::string name(part.begin(), part.end());
    std::erase(name, ' ');
    if (std::ranges::count(cpus, name) == 0) cpus.push_back(name);
  }
  return cpus;
}

void expect_options_of_export(const Options& options, const ExportOptions& how) {
  refuse_options(options, {OptionKind::kRun},
                 "a library can't check itself, and takes its memory limit when it is opened");
  if (options.target == "cuda" && !how.cpu.empty() && how.cpu != "native")
    fail("the option 'cpu' can't take effect: a library for CUDA has no kernels for a CPU");
  if (options.target == "cuda" || std::ranges::count(cpus_of(how), "native") == 0 ||
      !options.tuning) {
    refuse_options(options, {OptionKind::kThreads},
                   "it only chooses what was tuned on this CPU. A library takes its threads when "
                   "it is opened");
  }
}

std::vector<std::string_view> needs_of(const Target& target) {
  std::vector<std::string_view> needs;
  for (const InstructionSet& set : kInstructionSets) {
    if (target.has_feature(set.name)) needs.push_back(set.name);
  }
  return needs;
}

/// The best first: the one with the widest vectors, then with the most instruction sets, and then
/// one that names a CPU, whose caches are known.
std::vector<Target> targets_of(const Options& options, const ExportOptions& how) {
  if (options.device || (options.target != "cpu" && options.target != "cuda"))
    fail("only the targets 'cpu' and 'cuda' are exported");
  if (options.target == "cuda") {
    Target target = typical_gpu(options.target).value();
    target.gpu->tf32 = options.tf32;
    return {target};
  }
  std::vector<Target> targets;
  for (const std::string& cpu : cpus_of(how)) {
    Target& target = targets.emplace_back(native::exported_target(cpu));
    if (target.is_arm() && embedded::runtime(/*is_arm=*/true).object.empty())
      fail("this build can't export for '{}': build with CINTER_AARCH64=ON", cpu);
    if (target.is_arm() != targets[0].is_arm()) fail("one library can't be for both x86 and Arm");
    if (cpu == "native") target.tuning = Backend::chosen_by(options).target.tuning;
  }
  std::ranges::sort(targets, std::greater(), [](const Target& target) {
    return std::tuple(target.vector_bytes, needs_of(target).size(),
                      !target.cpu.starts_with("x86-64"));
  });
  return targets;
}

/// Makes equal constants of all `plans` one tensor, and gives those.
std::vector<Tensor> share_constants(std::span<plan::Plan> plans) {
  std::map<std::pair<DType, std::array<std::uint64_t, 2>>, Tensor> by_contents;
  std::vector<Tensor> shared;
  for (plan::Plan& plan : plans) {
    for (Tensor& constant : plan.constants) {
      const auto [first, added] =
          by_contents.try_emplace({constant.dtype(), checksum(bytes_of(constant))}, constant);
      if (added) shared.push_back(constant);
      constant = first->second.reshaped(constant.shape());
    }
  }
  return shared;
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

using Origin = std::vector<std::pair<std::string, std::string>>;

Origin origin_of(const Source& source, const Options& options, std::span<const Target> targets) {
  Origin origin = {{"model", source.path().empty() ? "a program" : source.path().filename()}};
  if (std::error_code ignored; fs::is_regular_file(source.path(), ignored)) {
    const auto [low, high] = checksum(map_file(source.path()).bytes());
    origin.emplace_back("xxh128", fmt::format("{:016x}{:016x}", high, low));
  }
  std::vector<std::string> cpus;
  for (const Target& target : targets) cpus.push_back(target.gpu ? "cuda" : target.cpu);
  origin.emplace_back("cpus", fmt::format("{}", fmt::join(cpus, ",")));
  origin.emplace_back("precision", options.precision);
  if (!options.keep_f32.empty())
    origin.emplace_back("keep_f32", fmt::format("{}", fmt::join(options.keep_f32, ",")));
  origin.emplace_back("cinter_version", CINTER_VERSION);
  return origin;
}

/// With nothing that could end a C comment or its line.
std::string in_a_comment(std::string text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string pair = i > 0 ? text.substr(i - 1, 2) : "";
    const bool pairs = pair == "*/" || pair == "/*" || pair == "??";
    if (pairs || text[i] == '\\' || static_cast<unsigned char>(text[i]) < ' ') text[i] = '_';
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

/// Writes "model.so". It is linked against stand-ins for an old glibc, and so runs on that.
void link_library(const CFolder& folder, const std::vector<std::string>& parts, bool is_arm,
                  const std::string& soname, const std::string& exports) {
  const embedded::Runtime runtime = embedded::runtime(is_arm);
  std::vector<std::string> command = {is_arm ? "aarch64-linux-gnu-gcc" : "cc",
                                      "-O1",
                                      "-fPIC",
                                      "-shared",
                                      "-s",
                                      "-nodefaultlibs",
                                      "-o",
                                      "model.so"};
  command.insert(command.end(), parts.begin(), parts.end());
  folder.write(command.emplace_back("runtime.o"), runtime.object);
  for (const std::string_view stub : runtime.glibc)
    folder.write(command.emplace_back(fmt::format("{}.so", command.size())), stub);
  folder.write("exports", fmt::format("{{ global: {} local: *; }};", exports));
  command.insert(command.end(),
                 {"-lgcc", "-Xlinker", "-soname", "-Xlinker", soname,
                  "-Wl,--version-script=exports,--gc-sections,-Bsymbolic,-z,noexecstack",
                  "-Wl,--no-undefined"});
  folder.run(std::move(command),
             is_arm ? "Exporting for Arm links with it: install gcc-aarch64-linux-gnu"
                    : "Exporting links with it: install gcc or clang");
}

}  // namespace

void export_library(const Source& source, const fs::path& library, const ExportOptions& how,
                    const Options& options) {
  if (library.extension() != ".so") fail("{}: a library's name must end in .so", library.string());
  expect_options_of_export(options, how);
  const std::string prefix = prefix_of(library, how);
  const std::vector<Target> targets = targets_of(options, how);
  const Progress progress("exporting");
  const Program program = program_of(source, options, how.values);
  expect_applicable(options, program);

  const CFolder folder;
  std::vector<std::string> parts = {"model.c"};
  std::vector<plan::Plan> plans;
  std::string declarations;
  for (const Target& target : targets) {
    const lower::Lowered lowered = lower_to_loops(program, target, options).lowered;
    plan::Plan& plan = plans.emplace_back(lowered.plan);
    expect_no_callbacks(plan.prepare.body);
    expect_no_callbacks(plan.main.body);
    std::vector<loop::Function> kernels = lowered.functions();
    const std::string variant = fmt::format("cinter_{}_", plans.size() - 1);
    std::string table;
    if (target.gpu) {
      plan.code = {source_backend::print_gpu(kernels, target.gpu->device)};
    } else {
      for (loop::Function& kernel : kernels) kernel.name.insert(0, variant);
      for (const std::string& object : native::compile(kernels, target))
        folder.write(parts.emplace_back(fmt::format("{}.o", parts.size())), object);
      for (const std::string& kernel : plan.kernels) {
        declarations += fmt::format("Function {}{};\n", variant, kernel);
        table += variant + kernel + ',';
      }
    }
    declarations += fmt::format("static Function* const {}[] = {{{} NULL}};\n", variant, table);
  }

  const std::vector<Tensor> constants = share_constants(plans);
  plan::Plan only_constants;
  only_constants.constants = constants;
  std::string bytes = plan::save(only_constants);
  std::string variants;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    variants += fmt::format("{{{}, \"{}\", {}, cinter_{}_}},\n",
                            literal(targets[i].gpu ? "cuda" : targets[i].cpu),
                            fmt::join(needs_of(targets[i]), ","), bytes.size(), i);
    bytes += plan::save(plans[i], constants);
  }
  folder.write("plan", bytes);
  expect_weights_unchanged(program);

  std::map<std::string_view, std::string> fields = {
      {"prefix", prefix},
      {"types", std::string(embedded::types_header())},
      {"inputs", initializers(plans[0].main.inputs)},
      {"outputs", initializers(plans[0].main.outputs)},
      {"signature", literal(to_string(signature_of(program)))},
      {"open_device", targets[0].gpu ? "cinter_rt_open_cuda" : "NULL"},
      {"declarations", declarations},
      {"variants", variants},
      {"plan_bytes", std::to_string(std::exchange(bytes, {}).size())}};
  for (const auto& [key, value] : origin_of(source, options, targets)) {
    fields["origin"] += fmt::format("{}, {},\n", literal(key), literal(value));
    fields["about"] += fmt::format("   {:<16}{}\n", key, in_a_comment(value));
  }
  const std::string header = fill(embedded::header_template(), fields);
  folder.write("model.h", header);
  folder.write("model.c", fill(embedded::source_template(), fields));
  link_library(folder, parts, targets[0].is_arm(), library.filename(),
               fill("cinter_library_*; @prefix@_api_*; @prefix@_cpu; @prefix@_*puts;"
                    " @prefix@_create; @prefix@_output_shapes; @prefix@_run; @prefix@_run_within;"
                    " @prefix@_session_*; @prefix@_last_error; @prefix@_destroy;",
                    fields));

  if (library.has_parent_path()) make_folder(library.parent_path());
  write_file_atomically(library, {map_file(folder.file("model.so")).bytes()});
  write_file_atomically(fs::path(library).replace_extension(".h"), {bytes_of(header)});
}

}  // namespace cinter
