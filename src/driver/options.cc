#include "driver/options.h"

#include <algorithm>
#include <vector>

#include <strings.h>

#include "base/error.h"
#include "driver/backend.h"
#include "driver/pipeline.h"
#include "passes/cleanup.h"

namespace cinter {
namespace {

struct Setting {
  std::string_view name;
  OptionKind kind;
  bool is_set;
};

bool asks_for_check(const Options& options) {
  return !options.check.empty() && strcasecmp(options.check.c_str(), "false") != 0;
}

/// All but `cache`: whatever uses no cache obeys `cache=false`.
std::vector<Setting> settings_of(const Options& o) {
  using enum OptionKind;
  const Options usual;
  return {
      {"dims", kImport, !o.dims.empty()},
      {"shapes", kImport, !o.shapes.empty()},
      {"outputs", kImport, !o.outputs.empty()},
      {"keep", kImport, !o.keep.empty()},
      {"keep_all", kImport, o.keep_all},
      {"data_dir", kImport, !o.data_dir.empty()},
      {"initializers", kImport, !o.initializers.empty()},
      {"target", kCompile, o.target != usual.target},
      {"device", kCompile, o.device != nullptr},
      {"precision", kCompile, o.precision != usual.precision},
      {"keep_f32", kCompile, !o.keep_f32.empty()},
      {"verbose", kCompile, o.verbose},
      {"tf32", kCompile, o.tf32},
      {"fuse", kCompile, !o.fuse},
      {"likely_shapes", kCompile, !o.likely_shapes.empty()},
      {"tuning", kCompile, !o.tuning},
      {"groups", kCompile, !o.groups.empty()},
      {"skip", kCompile, !o.skip.empty()},
      {"passes", kCompile, !o.passes.empty()},
      {"loop_passes", kCompile, !o.loop_passes.empty()},
      {"dump", kCompile, o.dump != nullptr},
      {"threads", kThreads, o.threads != usual.threads},
      {"check", kRun, asks_for_check(o)},
      {"memory_limit", kRun, o.memory_limit != usual.memory_limit},
  };
}

bool has_layers(const Program& program, const passes::Precision& precision) {
  return !passes::find_layers(program, precision).empty() ||
         std::ranges::any_of(program.nodes, [&](Node node) {
           return std::ranges::any_of(regions_of(node.op), [&](const Region* region) {
             return has_layers(**region, precision);
           });
         });
}

}  // namespace

void refuse_options(const Options& options, std::initializer_list<OptionKind> kinds,
                    std::string_view reason) {
  for (const auto& [name, kind, is_set] : settings_of(options)) {
    if (is_set && std::ranges::count(kinds, kind) > 0)
      fail("the option '{}' can't take effect: {}", name, reason);
  }
}

void expect_consistent(const Options& options) {
  const bool lowers = precision_of(options).dtype != DType::kF32;
  if (!lowers && !options.keep_f32.empty())
    fail("the option 'keep_f32' can't take effect: without a precision, every layer is in f32");
  if (lowers && options.skip.contains(passes::kLowerPrecision))
    fail("the option 'precision' can't take effect: '{}' is skipped", passes::kLowerPrecision);
  if (options.tf32 && !options.device)
    expect_tf32(typical_gpu(options.target).value_or(Target()), options);
  if (asks_for_check(options) && options.target == "reference" && !options.device)
    fail("the option 'check' can't take effect: the reference target has no kernels to check");
}

bool has_layers(const Program& program, const Options& options) {
  passes::Precision precision = precision_of(options);
  precision.kept.clear();
  // Which models are refused must not depend on the CPU.
  precision.halves_activations = is_for_gpu(options);
  return has_layers(program, precision);
}

void expect_applicable(const Options& options, const Program& program) {
  expect_consistent(options);
  if (precision_of(options).dtype == DType::kF32 ||
      has_layers(passes::remove_dead_code(program), options))
    return;
  fail(
      "the option 'precision' can't take effect: the model has no matmul, convolution or "
      "embedding with constant weights that {} applies to",
      options.precision);
}

}  // namespace cinter
