#include <algorithm>
#include <string>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/scalar_op.h"
#include "graph/text.h"
#include "ops/ops.h"
#include "passes/cleanup.h"
#include "passes/dequantize.h"
#include "passes/half_floats.h"
#include "passes/integers.h"
#include "passes/layout.h"
#include "passes/narrow_operands.h"
#include "passes/packing.h"
#include "passes/padding.h"
#include "passes/precision.h"
#include "passes/reductions.h"
#include "passes/requantize.h"
#include "passes/sorts.h"
#include "passes/taps.h"
#include "passes/weights.h"
#include "passes/winograd.h"

namespace cinter::passes {
namespace {

/// The names of the ops that are left, in order, but for constants and broadcasts.
std::string ops_of(const Program& program) {
  std::string names;
  for (const Node& node : remove_dead_code(program).nodes) {
    if (node.as<op::Constant>() || node.as<op::Broadcast>()) continue;
    names += std::string(names.empty() ? "" : " ") + std::string(name_of(node.op));
  }
  return names;
}

std::string simplified(const std::string& op, const std::string& constant) {
  return ops_of(simplify(parse("input %x: f32[n]\n%c = constant(f32[] {" + constant +
                               "})\n%b = broadcast(%c, [n])\n%y = " + op + "(%x, %b)\noutput %y")));
}

TEST(Simplify, DropsOnlyIdentitiesThatHoldInFloats) {
  EXPECT_EQ(simplified("mul", "1"), "");
  EXPECT_EQ(simplified("sub", "0"), "");
  EXPECT_EQ(simplified("div", "8"), "mul");
  EXPECT_EQ(simplified("div", "3"), "div");
  EXPECT_EQ(simplified("mul", "0"), "mul");
  EXPECT_EQ(simplified("add", "0"), "add");  // -0 + 0 is 0.
}

TEST(ComputeInF32, WidensArithmeticAndLeavesWhatOnlyMoves) {
  const auto promoted = [](const std::string& ops) {
    return ops_of(compute_in_f32(parse("input %x: f16[4, 4]\n" + ops + "\noutput %y"), false));
  };
  EXPECT_EQ(promoted("%y = transpose(%x, [1, 0])"), "transpose");
  EXPECT_EQ(promoted("%a = neg(%x)  %y = exp(%a)"), "cast neg exp cast");
  const std::string product = "%p = dot(%x, %x)  %h = cast(%p, f16";
  EXPECT_EQ(promoted(product + ", implicit=true)  %y = exp(%h)"), "cast cast dot exp cast");
  EXPECT_EQ(promoted(product + ")  %y = exp(%h)"), "cast cast dot cast cast exp cast");
}

TEST(SplitLongReductions, FiresOnlyWhereTheResultsLeaveACoreIdle) {
  const auto split = [](const std::string& shape, const std::string& axes) {
    return ops_of(split_long_reductions(
        parse(fmt::format("input %x: f32[{}]  %y = reduce(%x, add, [{}])  output %y", shape, axes)),
        Target()));
  };
  EXPECT_EQ(split("300, 1000", "0, 1"), "reshape reshape reduce materialize reduce reshape");
  EXPECT_THAT(split("100003", "0"), testing::HasSubstr("pad"));
  EXPECT_EQ(split("300, 1000", "1"), "reduce");
  EXPECT_EQ(split("3000, 1000", "0"), "reduce");
  EXPECT_EQ(split("30, 100", "0, 1"), "reduce");
}

TEST(SplitLongReductions, SumsLongColumnsByImagesWhereThereAreEnough) {
  const auto partial_sums = [](const std::string& shape) {
    const Program program = split_long_reductions(
        parse("input %x: f32[" + shape + "]  %y = reduce(%x, add, [0, 1, 2])  output %y"),
        Target());
    const auto reduces = [](const Node& node) { return node.as<op::Reduce>() != nullptr; };
    return program.type(std::ranges::find_if(program.nodes, reduces)->results[0]).shape;
  };
  EXPECT_EQ(partial_sums("32, 32, 32, 64"), (Shape{32, 64}));
  EXPECT_NE(partial_sums("2, 128, 128, 64"), (Shape{2, 64}));
  EXPECT_EQ(partial_sums("32, 4, 4, 64"), Shape{64});
}

TEST(SeparateReductions, TakesWideWindowsAndShortGroupsAnAxisAtATime) {
  const auto separated = [](const std::string& op) {
    return ops_of(separate_reductions(
        parse("input %x: f32[40, 40, 8, 4]  %y = " + op + "  output %y"), Target()));
  };
  EXPECT_EQ(separated("reduce_window(%x, max, [{size=5}, {size=5}, {}, {}])"),
            "reduce_window reduce_window");
  EXPECT_EQ(separated("reduce_window(%x, max, [{size=3}, {size=3}, {}, {}])"), "reduce_window");
  EXPECT_EQ(separated("reduce(%x, add, [0, 1, 3])"), "reduce reduce");
  EXPECT_EQ(separated("reduce(%x, add, [0, 2, 3])"), "reduce");
}

TEST(DropTapsInPadding, KeepsEachTapThatSomeWindowReadsTheImageWith) {
  const auto taps = [](int length) {
    const Program program = drop_taps_in_padding(parse(fmt::format(
        "input %x: f32[1, {}, 8]  input %w: f32[3, 8, 8]\n"
        "%y = convolution(%x, %w, [{{size=3, dilation=12, low=12, high=12}}])  output %y",
        length)));
    const auto convolves = [](const Node& node) { return node.as<op::Convolution>(); };
    return convolves(*std::ranges::find_if(program.nodes, convolves))->windows[0].size;
  };
  EXPECT_EQ(taps(12), 1);
  EXPECT_EQ(taps(13), 3);
}

TEST(SplitTaps, FiresForAWindowThatIsMostlyPaddingAndForFewFilters) {
  Target target;
  target.vector_bytes = 64;
  const auto convolutions = [&](int filters, int dilation) {
    const Program program = split_taps(parse(fmt::format(R"(
        input %x: f32[1, 21, 21, 512]  %one = constant(f32[] {{1}})
        %w = broadcast(%one, [3, 3, 512, {0}])
        %y = convolution(%x, %w, [{{size=3, dilation={1}, low={1}, high={1}}},
                                  {{size=3, dilation={1}, low={1}, high={1}}}])
        output %y)",
                                                         filters, dilation)),
                                       target);
    std::vector<Dim> widths;
    for (const Node& node : program.nodes) {
      if (node.as<op::Convolution>()) widths.push_back(program.type(node.results[0]).shape.back());
    }
    return widths;
  };
  EXPECT_EQ(convolutions(256, 12), std::vector<Dim>(9, 256));
  EXPECT_EQ(convolutions(3, 1), std::vector<Dim>{27});
  EXPECT_EQ(convolutions(256, 1), std::vector<Dim>{256});
}

TEST(KeepChannelsLast, GoesThroughAReshapeThatMergesChannelsWithPixels) {
  const Program program = keep_channels_last(parse(R"(
    input %x: f32[1, 6, 5, 8]  input %w: f32[1, 1, 8, 8]
    %y = convolution(%x, %w, [{}, {}])
    %planes = transpose(%y, [0, 3, 1, 2])
    %groups = reshape(%planes, [1, 2, 120])
    %sums = reduce(%groups, add, [2])
    output %sums)"));
  EXPECT_EQ(ops_of(simplify(program)), "convolution reshape reduce");
}

TEST(KeepChannelsLast, GoesThroughAReductionOfTuples) {
  Builder builder;
  const Value x = builder.input("x", {DType::kF32, {2, 6, 5, 8}});
  const Value w = builder.input("w", {DType::kF32, {1, 1, 8, 8}});
  const Value y = builder.emit(op::Convolution{{{}, {}}}, {x, w});
  builder.output("y", ops::variance(ops::transpose(y, {0, 3, 1, 2}), {0, 2, 3}));
  const Program program = simplify(keep_channels_last(builder.build()));
  const auto reduces = [](const Node& node) { return node.as<op::ReduceTuple>(); };
  EXPECT_THAT(reduces(*std::ranges::find_if(program.nodes, reduces))->axes,
              testing::ElementsAre(0, 1, 2));
}

TEST(ShortenSorts, FiresOnlyWhereAllReadersWantTheStartOfEachRow) {
  const auto shortened = [](const std::string& start, const std::string& more) {
    return ops_of(
        shorten_sorts(parse("input %x: f32[n, 90]\n%s = sort(%x, descending=true)\n"
                            "%y = slice(%s, starts=[0, " +
                            start + "], steps=[1, 1], shape=[n, 4])\noutput %y\n" + more)));
  };
  EXPECT_EQ(shortened("0", ""), "custom_call slice");
  EXPECT_EQ(shortened("1", ""), "sort slice");
  EXPECT_EQ(shortened("0", "output %s"), "sort slice");
}

TEST(Simplify, MergesViewsButKeepsALossyCast) {
  EXPECT_EQ(ops_of(simplify(parse(R"(
    input %x: f32[n, 3, 4]
    %a = transpose(%x, [2, 0, 1])
    %b = transpose(%a, [1, 2, 0])
    %c = reshape(%b, [n, 12])
    %d = reshape(%c, [12*n])
    %e = cast(%d, f16)
    %f = cast(%e, f32)
    output %f)"))),
            "reshape cast cast");
}

TEST(Simplify, ComputesBeforeBroadcasting) {
  const Program program = remove_dead_code(simplify(parse(R"(
    input %x: f32[8]
    %wide = broadcast(%x, [100, 8])
    %y = exp(%wide)
    output %y)")));
  EXPECT_TRUE(program.nodes.back().as<op::Broadcast>());
}

TEST(FoldConstants, LeavesWhatIsLargeToThePreparePhase) {
  const auto folded = [](const std::string& size) {
    return fold_constants(
        parse("%c = constant(f32[" + size + "] {2})\n%y = mul(%c, %c)\noutput %y"));
  };
  EXPECT_EQ(ops_of(folded("16")), "");
  EXPECT_EQ(ops_of(folded("100000")), "mul");
  const auto [prepare, main] = split_off_weights(folded("100000"));
  EXPECT_EQ(ops_of(prepare), "mul");
  EXPECT_EQ(ops_of(main), "");
}

TEST(SplitOffWeights, TransposesAConstantOnce) {
  const auto [prepare, main] = split_off_weights(parse(R"(
    input %x: f32[100, 200]
    %w = constant(f32[200, 100] {2})
    %t = transpose(%w, [1, 0])
    %y = mul(%x, %t)
    output %y)"));
  EXPECT_EQ(ops_of(prepare), "transpose");
  EXPECT_EQ(ops_of(main), "mul");
}

TEST(MergeDuplicates, TellsOperandsAndAttributesApart) {
  EXPECT_EQ(ops_of(merge_duplicates(parse(R"(
    input %x: f32[4, 4]
    %a = reduce(%x, add, [0])
    %b = reduce(%x, add, [0])
    %c = reduce(%x, add, [1])
    %d = sub(%a, %c)
    %e = sub(%c, %b)
    output %d
    output %e)"))),
            "reduce reduce sub sub");
}

std::string scaled_convolution(const std::string& scale, const std::string& also = "") {
  return ops_of(split_off_weights(fold_scale_into_convolution(parse(R"(
    input %x: f32[1, 4, 4]
    %w = constant(f32[1, 4, 4] {2})
    %c = convolution(%x, %w, [{size=1}])
    %s = constant()" + scale + R"()
    %wide = broadcast(%s, [1, 4, 4])
    %y = mul(%c, %wide)
    output %y
    )" + also)))
                    .main);
}

TEST(FoldScale, FiresOnlyForAFiniteScaleByChannelOfAnUnsharedResult) {
  EXPECT_EQ(scaled_convolution("f32[4] {1, 2, 3, 4}"), "convolution");
  EXPECT_EQ(scaled_convolution("f32[4, 1] {1, 2, 3, 4}"), "convolution mul");
  EXPECT_EQ(scaled_convolution("f32[4] {1, inf, 3, 4}"), "convolution mul");
  EXPECT_EQ(scaled_convolution("f32[4] {1, 2, 3, 4}", "output %c"), "convolution mul");
}

/// The count of products for a pair of channels in a patch, or 0 for a direct convolution.
int64_t winograd_products(int side, int channels,
                          std::string_view window = "{size=3, low=1, high=1}",
                          std::string_view weights = "%w = constant(f32[3, 3, 512, 512] {2})") {
  Target avx2;
  avx2.vector_bytes = 32;
  const Program program =
      use_winograd(parse(fmt::format("input %x: f32[n, {0}, {0}, {1}]\n{2}\n%v = slice(%w, [0, 0, "
                                     "0, 0], [1, 1, 1, 1], [3, 3, {1}, {1}])\n"
                                     "%y = convolution(%x, %v, [{3}, {3}])\noutput %y",
                                     side, channels, weights, window)),
                   avx2);
  for (const Node& node : program.nodes) {
    const auto* dot = node.as<op::Dot>();
    if (dot && dot->batch_rank == 2)
      return program.type(node.results[0]).shape[0].value() *
             program.type(node.results[0]).shape[1].value();
  }
  return 0;
}

TEST(Winograd, FiresForPlainWindowsOverEnoughChannelsAndPlaces) {
  EXPECT_EQ(winograd_products(56, 64), 36);
  EXPECT_EQ(winograd_products(7, 512), 24);
  EXPECT_EQ(winograd_products(2, 64), 0);
  EXPECT_EQ(winograd_products(56, 8), 0);
  EXPECT_EQ(winograd_products(56, 64, "{size=3, stride=2}"), 0);
  EXPECT_EQ(winograd_products(56, 64, "{size=3, dilation=2}"), 0);
}

TEST(Winograd, TransformsWeightsThatChangeOnlyForManyPlaces) {
  const char* const weights = "input %w: f32[3, 3, 512, 512]";
  EXPECT_EQ(winograd_products(56, 64, "{size=3, low=1, high=1}", weights), 36);
  EXPECT_EQ(winograd_products(7, 512, "{size=3, low=1, high=1}", weights), 0);
}

/// The dtypes of the operands and the sums of the one matmul that is left.
std::string matmul_of(const Program& rewritten) {
  const Program program = remove_dead_code(rewritten);
  const auto dtype = [&](ValueId value) { return name_of(program.type(value).dtype); };
  for (const Node& node : program.nodes) {
    if (node.as<op::Dot>())
      return fmt::format("{} {} {}", dtype(node.operands[0]), dtype(node.operands[1]),
                         dtype(node.results[0]));
  }
  return "";
}

TEST(LowerPrecision, FiresOnlyForConstantWeightsThatAreNotKept) {
  const auto lowered = [](const std::string& weights, std::vector<std::string> kept) {
    return matmul_of(lower_precision(
        parse(weights + "\ninput %x: f32[n, 64]\n%y = dot(%x, %w, 0, f32) from \"fc\"\noutput %y"),
        {.dtype = DType::kI8, .kept = std::move(kept)}));
  };
  EXPECT_EQ(lowered("%w = constant(f32[64, 32] {2})", {"other"}), "i8 i8 i32");
  EXPECT_EQ(lowered("%w = constant(f32[64, 32] {2})", {"fc"}), "f32 f32 f32");
  EXPECT_EQ(lowered("input %w: f32[64, 32]", {}), "f32 f32 f32");
}

TEST(MultiplyAsIntegers, NeedsOneScaleForEachSumAndRoomForIt) {
  const auto multiplied = [](std::string_view dtype, std::string_view scales) {
    return matmul_of(multiply_as_integers(sink_dequantize(parse(fmt::format(R"(
      input %x: {0}[64, 64]
      input %s: f32[{1}]
      %floats = cast(%x, f32)
      %wide = broadcast(%s, [64, 64])
      %a = mul(%floats, %wide)
      %b = transpose(%a, [1, 0])
      %y = dot(%a, %b, 0, f32)
      output %y)",
                                                                            dtype, scales)))));
  };
  EXPECT_EQ(multiplied("i8", "64, 1"), "i32 i32 i32");
  EXPECT_EQ(multiplied("i8", "1, 64"), "f32 f32 f32");
  EXPECT_EQ(multiplied("i16", "64, 1"), "f32 f32 f32");
}

Target target_with(const std::vector<std::string_view>& instructions) {
  Target target;
  for (const std::string_view name : instructions)
    target.instructions.push_back(&mma_instruction(name));
  return target;
}

TEST(NarrowOperands, TakesTheFirstInstructionThatHoldsTheOperands) {
  const auto multiplied = [](std::string_view dtype, const std::vector<std::string_view>& names) {
    return matmul_of(narrow_operands(
        parse(fmt::format(
            "input %x: {0}[n, 9]\ninput %w: {0}[9, 32]\n%y = dot(%x, %w, 0, i32)\noutput %y",
            dtype)),
        target_with(names)));
  };
  EXPECT_EQ(multiplied("i8", {"vpdpbusd", "vpmaddwd"}), "u8 i8 i32");
  EXPECT_EQ(multiplied("i8", {"fma", "vpmaddwd"}), "i16 i16 i32");
  EXPECT_EQ(multiplied("i8", {}), "i8 i8 i32");
  EXPECT_EQ(multiplied("i16", {"vpdpbusd", "vpmaddwd"}), "i16 i16 i32");
  EXPECT_EQ(multiplied("u16", {"vpdpbusd", "vpmaddwd"}), "u16 u16 i32");
}

TEST(NarrowOperands, ReadsBytesWithAZeroPointWhereTheyLie) {
  const auto narrowed = [](std::string_view dtype) {
    return ops_of(narrow_operands(parse(fmt::format(R"(
      input %q: {}[n, 8]
      input %w: i8[8, 32]
      %wide = cast(%q, i32)
      %z = constant(i32[] {{3}})
      %zeros = broadcast(%z, [n, 8])
      %x = sub(%wide, %zeros)
      %y = dot(%x, %w, 0, i32)
      output %y)",
                                                    dtype)),
                                  target_with({"vpdpbusd"})));
  };
  EXPECT_THAT(narrowed("u8"), testing::StartsWith("dot "));
  EXPECT_THAT(narrowed("i8"), testing::HasSubstr("add cast dot "));
}

TEST(NarrowOperands, TakesBf16OnlyWhereBothOperandsAreExactInIt) {
  const auto multiplied = [](std::string_view left, std::string_view right) {
    return matmul_of(narrow_operands(parse(fmt::format(R"(
      input %x: {}[n, 9]
      {}
      %a = cast(%x, f32)
      %b = cast(%w, f32)
      %y = dot(%a, %b, 0, f32)
      output %y)",
                                                       left, right)),
                                     target_with({"vdpbf16ps", "fma"})));
  };
  EXPECT_EQ(multiplied("bf16", "input %w: bf16[9, 32]"), "bf16 bf16 f32");
  EXPECT_EQ(multiplied("f16", "input %w: bf16[9, 32]"), "f32 f32 f32");
  EXPECT_EQ(multiplied("bf16", "input %w: f16[9, 32]"), "f32 f32 f32");
}

TEST(HoistQuantize, PoolsBytesAndCancelsWhereTheGridsAreOne) {
  const auto hoisted = [](std::string_view combiner, std::string_view from, std::string_view to) {
    return ops_of(hoist_quantize(parse(fmt::format(R"(
      input %q: u8[n, 8]
      %s = constant(f32[] {{{}}})
      %t = constant(f32[] {{{}}})
      %x = dequantize(%q, %s)
      %pooled = reduce_window(%x, {}, [{{}}, {{size=2}}])
      %y = quantize(%pooled, %t, u8)
      output %y)",
                                                   from, to, combiner))));
  };
  EXPECT_EQ(hoisted("max", "0.1", "0.1"), "reduce_window");
  EXPECT_EQ(hoisted("max", "0.1", "0.3"), "dequantize quantize reduce_window");
  EXPECT_EQ(hoisted("max", "0.1", "-0.1"), "dequantize reduce_window quantize");
  EXPECT_EQ(hoisted("max", "3e38", "3e38"), "dequantize reduce_window quantize");
  EXPECT_EQ(hoisted("add", "0.1", "0.1"), "dequantize reduce_window quantize");
}

TEST(FoldRequantization, FiresOnlyForTheScaleOfAMatmulOfFloats) {
  const auto folded = [](std::string_view scaled, std::string_view scale) {
    return ops_of(fold_constants(fold_requantization(parse(fmt::format(R"(
      input %a: i8[4, 4]
      %sums = dot(%a, %a, 0, i32)
      %x = cast(%sums, f32)
      %c = constant(f32[4] {{1, 2, 3, 4}})
      %cs = broadcast(%c, [4, 4])
      %scaled = {}
      %shifted = add(%scaled, %cs)
      %r = relu(%shifted)
      %s = constant(f32[] {{{}}})
      %y = quantize(%r, %s, u8)
      output %y)",
                                                                       scaled, scale)))));
  };
  EXPECT_EQ(folded("fma_ftz(%x, %cs, %cs)", "0.3"), "dot cast fma relu quantize");
  EXPECT_EQ(folded("fma_ftz(%x, %cs, %cs)", "-0.3"), "dot cast fma_ftz add relu quantize");
  EXPECT_EQ(folded("mul(%x, %cs)", "0.3"), "dot cast mul add relu quantize");
}

TEST(SinkDequantize, MovesItPastTheViewsThatKeepItsScalesFew) {
  const auto sunk = [](std::string_view scales, std::string_view attributes,
                       std::string_view view) {
    return ops_of(sink_dequantize(parse(fmt::format(R"(
      input %x: f32[n, 6]
      input %q: i8[4, 6]
      input %s: f32[{}]
      %w = dequantize(%q, %s{})
      %v = {}
      %y = dot(%x, %v)
      output %y)",
                                                    scales, attributes, view))));
  };
  EXPECT_EQ(sunk("4, 2", ", axis=1, block=3", "transpose(%w, [1, 0])"),
            "transpose transpose dequantize dot");
  EXPECT_EQ(sunk("", "", "reshape(%w, [6, 4])"), "reshape dequantize dot");
  EXPECT_EQ(sunk("4, 1", "", "reshape(%w, [6, 4])"), "dequantize reshape dot");
}

TEST(PackWeights, GivesTheLayoutOfTheInstructionAndLeavesAnInputAlone) {
  const auto packed = [](std::string_view dtype, std::string_view weights) {
    return to_string(remove_dead_code(
        pack_weights(parse(fmt::format("input %x: {}[n, 8]\n{}\n%y = dot(%x, %w, 0, {})\noutput %y",
                                       dtype, weights, dtype == "f32" ? "f32" : "i32")),
                     target_with({"fma", "vpdpbusd"}))));
  };
  EXPECT_THAT(packed("f32", "%w = constant(f32[8, 20] {1})"),
              testing::HasSubstr("f32[1, 1, 3, 8, 8] = pack("));
  EXPECT_THAT(packed("u8", "input %w: i8[8, 20]"),
              testing::HasSubstr("i8[1, 1, 3, 2, 8, 4] = pack("));
  EXPECT_THAT(packed("f32", "input %w: f32[8, 20]"), testing::Not(testing::HasSubstr("pack(")));
}

TEST(KeepChannelsLast, LeavesNoTransposeBetweenConvolutions) {
  EXPECT_EQ(ops_of(simplify(keep_channels_last(parse(R"(
    input %x: f32[2, 9, 4]
    input %w: f32[1, 4, 4]
    %a = convolution(%x, %w, [{size=1}])
    %b = transpose(%a, [0, 2, 1])
    %c = abs(%b)
    %d = reduce_window(%c, max, [{size=1}, {size=1}, {size=2}])
    %e = transpose(%d, [0, 2, 1])
    %f = convolution(%e, %w, [{size=1}])
    output %f)")))),
            "convolution abs reduce_window convolution");
}

}  // namespace
}  // namespace cinter::passes
