// The whole pipeline, from a program to a plan and its kernels' loops. Read the two tables first.

#include "driver/pipeline.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "driver/backend.h"
#include "driver/native.h"
#include "driver/pass_runner.h"
#include "passes/attention.h"
#include "passes/block_matmuls.h"
#include "passes/caches.h"
#include "passes/cleanup.h"
#include "passes/concats.h"
#include "passes/dequantize.h"
#include "passes/fuse.h"
#include "passes/given_groups.h"
#include "passes/half_floats.h"
#include "passes/integers.h"
#include "passes/layout.h"
#include "passes/libraries.h"
#include "passes/narrow_operands.h"
#include "passes/packing.h"
#include "passes/padding.h"
#include "passes/reductions.h"
#include "passes/requantize.h"
#include "passes/slices.h"
#include "passes/sorts.h"
#include "passes/specialize.h"
#include "passes/split_floats.h"
#include "passes/taps.h"
#include "passes/winograd.h"

namespace cinter {
namespace {

using namespace passes;

/// What a pass may need to know. The first half of the pipeline is the same for every target.
struct Context {
  const Options& options;
  Precision precision;
  Target target = {};
};

bool always(const Context& /*c*/) { return true; }
bool on_cpu(const Context& c) { return !c.target.gpu; }
bool on_gpu(const Context& c) { return c.target.gpu.has_value(); }
bool fuses(const Context& c) { return c.options.fuse; }
/// Whether arithmetic on weights alone runs once, and not in each run.
bool prepares(const Context& c) { return !c.options.skip.contains("fold-constants"); }
bool prepares_on_cpu(const Context& c) { return on_cpu(c) && prepares(c); }
bool fuses_on_cpu(const Context& c) { return on_cpu(c) && c.options.fuse; }
bool fuses_weights_on_cpu(const Context& c) { return fuses_on_cpu(c) && prepares(c); }

template <auto kPass>
Program plain(const Program& program, const Context& /*c*/) {
  return kPass(program);
}
template <auto kPass>
Program for_target(const Program& program, const Context& c) {
  return kPass(program, c.target);
}
Program to_precision(const Program& program, const Context& c) {
  return lower_precision(program, c.precision);
}
Program halves_to_f32(const Program& program, const Context& c) {
  return compute_in_f32(program, is_for_gpu(c.options));
}

struct Row {
  const char* name;  ///< Users skip passes, and add their own, by this.
  Program (*run)(const Program&, const Context&);
  bool (*applies)(const Context&) = always;
  PassRunner::Reach reach = PassRunner::Reach::kEverywhere;
};

constexpr auto kGraphPasses = std::to_array<Row>({
    // These two change results, and come first so that all later passes have one result to keep.
    {kLowerPrecision, to_precision},
    {kComputeInF32, halves_to_f32, always, PassRunner::Reach::kOutermost},
    {"simplify", plain<simplify>},
    // Before small weights are folded to floats.
    {"sink-dequantize", plain<sink_dequantize>},
    {"multiply-as-integers", plain<multiply_as_integers>},
    {"hoist-slices", plain<hoist_slices>},
    {"fold-constants", plain<fold_constants>},
    {"keep-channels-last", plain<keep_channels_last>},
    // Cancels the transposes that have now met, and leaves each scale as one broadcast constant.
    {"simplify", plain<simplify>},
    {"fold-constants", plain<fold_constants>},
    // Before the scales fold, so that a convolution computed twice is seen to have two readers.
    {"merge-duplicates", plain<merge_duplicates>},
    {"fold-scale-into-convolution", plain<fold_scale_into_convolution>},
    {"hoist-quantize", plain<hoist_quantize>},
    {"fold-requantization", plain<fold_requantization>},
    {"simplify", plain<simplify>},
    {"fold-constants", plain<fold_constants>},
});

constexpr auto kTargetPasses = std::to_array<Row>({
    {"append-in-place", plain<append_in_place>, always, PassRunner::Reach::kOutermost},
    {"group-attention", for_target<group_attention>, fuses},
    {"multiply-by-blocks", for_target<multiply_by_blocks>, fuses_weights_on_cpu},
    {"shorten-sorts", plain<shorten_sorts>},
    {"repeat-by-views", plain<repeat_by_views>},
    {"separate-reductions", for_target<separate_reductions>, on_cpu},
    {"split-long-reductions", for_target<split_long_reductions>},
    {"drop-taps-in-padding", plain<drop_taps_in_padding>},
    {kWinograd, for_target<use_winograd>, prepares_on_cpu},
    {"split-taps", for_target<split_taps>, fuses_weights_on_cpu},
    {"pad-before-convolutions", plain<pad_before_convolutions>, on_cpu},
    {"split-floats", for_target<split_floats>, fuses_weights_on_cpu},
    {"multiply-words", for_target<narrow_operands>},
    {"call-library", for_target<call_library>, on_gpu},
    {"pack-nibbles", plain<pack_nibbles>, prepares},
    {"pack-weights", for_target<pack_weights>, prepares},
    {"hoist-weights", plain<hoist_weights>, prepares},
    // Weights that two matmuls share are then packed once.
    {"merge-duplicates", plain<merge_duplicates>},
    // Last, when it is known what will be materialised.
    {"pad-in-place", for_target<pad_in_place>, fuses_on_cpu},
    {"concat-in-place", for_target<concat_in_place>},
    {"split-wide-concats", plain<split_wide_concats>},
});

constexpr const char* kFuse = "fuse";

Program run_all(std::span<const Row> rows, Program p, const Context& c, PassRunner& run) {
  for (const Row& row : rows) {
    const Pass pass = [&](const Program& q) { return row.run(q, c); };
    p = run(row.name, row.applies(c) ? pass : nullptr, std::move(p), row.reach);
  }
  return p;
}

Program optimize(Program p, const Context& c, PassRunner& run) {
  const Precision& precision = c.precision;
  if (precision.dtype != DType::kF32 || !precision.kept.empty())
    p = with_named_weights(std::move(p));
  // First, while the ops are still the ones that the caller knows.
  Program grouped = form_groups(p, c.options.groups);
  if (precision.dtype != DType::kF32 && !c.options.groups.empty())
    expect_no_grouped_layer(remove_dead_code(p), grouped, precision);
  p = run.after("", std::move(grouped));
  expect_known_layers(p, precision);
  return run_all(kGraphPasses, remove_dead_code(p), c, run);
}

Phases group(Program p, const Context& c, PassRunner& run, Refusals& refusals) {
  p = run_all(kTargetPasses, std::move(p), c, run);
  // Before fusion, so that arithmetic on weights alone never lands in a kernel that each run pays
  // for.
  auto [prepare, main] = prepares(c) ? split_off_weights(p) : Phases{{}, std::move(p)};
  const Pass fusion = [&](const Program& q) {
    return c.options.fuse ? fuse(q, c.target, &refusals) : group_op_by_op(q, &refusals);
  };
  if (!prepare.outputs.empty()) prepare = run(kFuse, fusion, std::move(prepare));
  return {std::move(prepare), run(kFuse, fusion, std::move(main))};
}

void check_pass_names(const Options& options) {
  if (options.skip.empty() && options.passes.empty()) return;
  const std::vector<std::string> names = pass_names();
  const auto expect_optional = [&](const std::string& name, std::string_view action) {
    if (name == kFuse) fail("can't {} 'fuse': use the options 'fuse' and 'groups'", action);
    if (std::ranges::count(names, name) == 0)
      fail("there is no pass '{}': the passes are {}", name, fmt::join(names, ", "));
  };
  for (const std::string& name : options.skip) expect_optional(name, "skip");
  for (const GraphPass& pass : options.passes) {
    if (!pass.after.empty()) expect_optional(pass.after, "add a pass after");
  }
}

}  // namespace

bool is_for_gpu(const Options& options) { return options.device || typical_gpu(options.target); }

Precision precision_of(const Options& options, const Target* cpu) {
  constexpr std::array kChoices = {DType::kF32, DType::kF16, DType::kBF16,
                                   DType::kI16, DType::kI8,  DType::kI4};
  const std::optional<DType> dtype = dtype_named(options.precision);
  if (std::ranges::count(kChoices, dtype) == 0)
    fail("there is no precision '{}': choose f32, f16, bf16, i16, i8 or i4", options.precision);
  const auto multiplies = [&](const Target& target) {
    return std::ranges::count(target.instructions, dtype, &MmaInstruction::a) > 0;
  };
  const bool halves_activations =
      is_for_gpu(options) ||
      (dtype == DType::kBF16 && multiplies(cpu ? *cpu : native::host_target()));
  return {dtype.value(), halves_activations, options.keep_f32};
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const auto rows :
       {std::span<const Row>(kGraphPasses), std::span<const Row>(kTargetPasses)}) {
    for (const Row& row : rows) {
      if (std::ranges::count(names, row.name) == 0) names.emplace_back(row.name);
    }
  }
  names.emplace_back(kFuse);
  return names;
}

Program optimize(Program program, const Options& options) {
  const StandardFloatMode mode;
  check_pass_names(options);
  PassRunner run(options);
  return optimize(std::move(program), {options, precision_of(options)}, run);
}

Compilation lower_to_loops(Program program, const Target& target, const Options& options,
                           const Instrument& instrument) {
  const StandardFloatMode mode;
  check_pass_names(options);
  PassRunner run(options);
  const Context context{options, precision_of(options, &target), target};
  program = with_likely_sizes(std::move(program), options.likely_shapes);
  Compilation c{target, optimize(std::move(program), context, run), {}, {}};
  c.groups = group(c.graph, context, run, c.refusals);
  const auto revise = [&](const fusion::KernelNames& names) {
    c.groups = instrument(c.groups, target, names);
    return std::pair(c.groups.prepare, c.groups.main);
  };
  c.lowered = lower::make_plan(c.groups.prepare, c.groups.main, target, options.loop_passes,
                               instrument ? lower::Revision(revise) : nullptr);
  return c;
}

}  // namespace cinter
