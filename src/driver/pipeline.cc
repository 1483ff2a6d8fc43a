#include "driver/pipeline.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "driver/backend.h"
#include "driver/pass_runner.h"
#include "passes/caches.h"
#include "passes/cleanup.h"
#include "passes/fuse.h"
#include "passes/given_groups.h"
#include "passes/gpu.h"
#include "passes/half_floats.h"
#include "passes/integers.h"
#include "passes/layout.h"
#include "passes/packing.h"
#include "passes/sorts.h"
#include "passes/winograd.h"

namespace cinter {
namespace {

using namespace passes;

Program optimize(Program p, const Options& options, PassRunner& run) {
  const Precision precision = precision_of(options);
  if (precision.dtype != DType::kF32 || !precision.kept.empty())
    p = with_named_weights(std::move(p));
  // First, while the ops are still the ones that the caller knows.
  Program grouped = form_groups(p, options.groups);
  if (precision.dtype != DType::kF32 && !options.groups.empty())
    expect_no_grouped_layer(remove_dead_code(p), grouped, precision);
  p = run.after("", std::move(grouped));
  // These two are next, so that all later passes have one result to keep.
  expect_known_layers(p, precision);
  p = run(
      kLowerPrecision, [&](const Program& q) { return lower_precision(q, precision); },
      remove_dead_code(p));
  p = run(
      kComputeInF32,
      [&](const Program& q) { return compute_in_f32(q, precision.halves_activations); },
      std::move(p), PassRunner::Reach::kOutermost);
  p = run("simplify", simplify, std::move(p));
  p = run("fold-constants", fold_constants, std::move(p));
  p = run("multiply-as-integers", multiply_as_integers, std::move(p));
  p = run("keep-channels-last", keep_channels_last, std::move(p));
  // Cancels the transposes that have now met, and leaves each scale as one broadcast constant.
  p = run("simplify", simplify, std::move(p));
  p = run("fold-constants", fold_constants, std::move(p));
  // Before the scales fold, so that a convolution computed twice is seen to have two readers.
  p = run("merge-duplicates", merge_duplicates, std::move(p));
  p = run("fold-scale-into-convolution", fold_scale_into_convolution, std::move(p));
  p = run("simplify", simplify, std::move(p));
  return run("fold-constants", fold_constants, std::move(p));
}

Phases group(Program p, const Target& target, const Options& options, PassRunner& run,
             Refusals& refusals) {
  const auto when = [](bool wanted, const Pass& pass) { return wanted ? pass : std::identity(); };
  const auto for_target = [&](auto pass) {
    return [=, &target](const Program& q) { return pass(q, target); };
  };
  const bool is_gpu = target.gpu.has_value();
  const bool folds = !run.skips("fold-constants");

  p = run("append-in-place", append_in_place, std::move(p), PassRunner::Reach::kOutermost);
  p = run("shorten-sorts", shorten_sorts, std::move(p));
  p = run("repeat-by-views", repeat_by_views, std::move(p));
  p = run("split-wide-concats", split_wide_concats, std::move(p));
  p = run("split-long-reductions", when(is_gpu, split_long_reductions), std::move(p));
  p = run("call-library", when(is_gpu && target.gpu->device.has_library, call_library),
          std::move(p));
  p = run(kWinograd, when(!is_gpu && folds, use_winograd), std::move(p));
  p = run("pad-before-convolutions", when(!is_gpu, pad_before_convolutions), std::move(p));
  p = run("multiply-words", for_target(multiply_words), std::move(p));
  p = run("pack-weights", when(folds, for_target(pack_weights)), std::move(p));
  p = run("hoist-weights", when(folds, hoist_weights), std::move(p));
  // Weights that two products share are then packed once.
  p = run("merge-duplicates", merge_duplicates, std::move(p));
  // Before fusion, so that arithmetic on weights alone never lands in a kernel that each run pays
  // for.
  auto [prepare, main] = folds ? split_off_weights(p) : Phases{{}, std::move(p)};
  const Pass fusion = [&](const Program& q) {
    return options.fuse ? fuse(q, target, &refusals) : group_op_by_op(q, &refusals);
  };
  if (!prepare.outputs.empty()) prepare = run("fuse", fusion, std::move(prepare));
  return {std::move(prepare), run("fuse", fusion, std::move(main))};
}

void check_pass_names(const Options& options) {
  if (options.skip.empty() && options.passes.empty()) return;
  const std::vector<std::string> names = pass_names();
  const auto expect_optional = [&](const std::string& name, std::string_view action) {
    if (name == "fuse") fail("can't {} 'fuse': use the options 'fuse' and 'groups'", action);
    if (std::ranges::count(names, name) == 0)
      fail("there is no pass '{}': the passes are {}", name, fmt::join(names, ", "));
  };
  for (const std::string& name : options.skip) expect_optional(name, "skip");
  for (const GraphPass& pass : options.passes) {
    if (!pass.after.empty()) expect_optional(pass.after, "add a pass after");
  }
}

}  // namespace

Precision precision_of(const Options& options) {
  constexpr std::array kChoices = {DType::kF32, DType::kF16, DType::kBF16, DType::kI16, DType::kI8};
  const std::optional<DType> dtype = dtype_named(options.precision);
  if (std::ranges::count(kChoices, dtype) == 0)
    fail("there is no precision '{}': choose f32, f16, bf16, i16 or i8", options.precision);
  return {dtype.value(), options.device || typical_gpu(options.target), options.keep_f32};
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  Options options;
  options.dump = [&](std::string_view name, const Program& /*program*/) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  };
  std::ignore = lower_to_loops({}, {}, options);
  return names;
}

Program optimize(Program program, const Options& options) {
  const StandardFloatMode mode;
  check_pass_names(options);
  PassRunner run(options);
  return optimize(std::move(program), options, run);
}

Compilation lower_to_loops(Program program, const Target& target, const Options& options,
                           const Instrument& instrument) {
  const StandardFloatMode mode;
  check_pass_names(options);
  PassRunner run(options);
  Compilation c{target, optimize(std::move(program), options, run), {}, {}};
  c.groups = group(c.graph, target, options, run, c.refusals);
  const auto revise = [&](const fusion::KernelNames& names) {
    c.groups = instrument(c.groups, target, names);
    return std::pair(c.groups.prepare, c.groups.main);
  };
  c.lowered = lower::make_plan(c.groups.prepare, c.groups.main, target, options.loop_passes,
                               instrument ? lower::Revision(revise) : nullptr);
  return c;
}

}  // namespace cinter
