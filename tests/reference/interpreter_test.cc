#include "reference/interpreter.h"

#include <cstring>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/refusal.h"
#include "graph/literal.h"
#include "graph/text.h"

namespace cinter::reference {
namespace {

using Literals = std::vector<std::string>;

std::vector<Tensor> tensors(const Literals& literals) {
  std::vector<Tensor> result;
  for (const std::string& literal : literals) {
    Scanner scanner(literal);
    result.push_back(parse_literal(scanner));
  }
  return result;
}

std::string run_text(const std::string& text, const Literals& inputs, Options options = {}) {
  std::string printed;
  for (const Tensor& output : run(parse(text), tensors(inputs), options)) {
    printed += (printed.empty() ? "" : " ") + print_literal(output, false);
  }
  return printed;
}

/// One op, on operands that `call` knows as %a, %b and so on.
std::string result(const std::string& call, const Literals& operands) {
  std::string text;
  char name = 'a';
  for (const std::string& operand : operands) {
    text += fmt::format("input %{}: {}\n", name++, operand.substr(0, operand.find(']') + 1));
  }
  return run_text(text + "%y = " + call + " output %y", operands);
}

std::string matrix() { return "i32[2, 3] {1, 2, 3, 4, 5, 6}"; }

TEST(Arithmetic, IntegersWrapAndNeverTrap) {
  const Literals pairs = {"i8[4] {-7, 7, -128, 100}", "i8[4] {2, 0, -1, 100}"};
  EXPECT_EQ(result("add(%a, %b)", pairs), "i8[4] {-5, 7, 127, -56}");
  EXPECT_EQ(result("div(%a, %b)", pairs), "i8[4] {-3, 0, -128, 1}");
  EXPECT_EQ(result("rem(%a, %b)", pairs), "i8[4] {-1, 0, 0, 0}");
  EXPECT_EQ(result("abs(%a)", pairs), "i8[4] {7, 7, -128, 100}");
  EXPECT_EQ(result("shift_left(%a, %b)", pairs), "i8[4] {-28, 7, 0, 0}");
  EXPECT_EQ(result("shift_right(%a, %b)", pairs), "i8[4] {-2, 7, -1, 0}");
  EXPECT_EQ(result("div(%a, %b)", {"i64[] {-9223372036854775808}", "i64[] {-1}"}),
            "i64[] {-9223372036854775808}");
}

TEST(Arithmetic, LargeUnsignedIntegersAreNotNegative) {
  const Literals pair = {"u64[] {5}", "u64[] {18446744073709551615}"};
  EXPECT_EQ(result("less(%a, %b)", pair), "bool[] {true}");
  EXPECT_EQ(result("rem(%a, %b)", pair), "u64[] {5}");
  EXPECT_EQ(result("div(%b, %a)", pair), "u64[] {3689348814741910323}");
}

TEST(Arithmetic, BoolsStayZeroOrOne) {
  EXPECT_EQ(result("not(%a)", {"bool[2] {true, false}"}), "bool[2] {false, true}");
  EXPECT_EQ(result("select(%a, %b, %c)", {"bool[2] {1, 0}", "u8[2] {1, 2}", "u8[2] {3, 4}"}),
            "u8[2] {1, 4}");
}

TEST(Arithmetic, FloatsFollowIeee) {
  const Literals pairs = {"f32[3] {nan, 1, -2.5}", "f32[3] {1, nan, 2}"};
  EXPECT_EQ(result("max(%a, %b)", pairs), "f32[3] {nan, nan, 2}");
  EXPECT_EQ(result("min(%a, %b)", pairs), "f32[3] {nan, nan, -2.5}");
  EXPECT_EQ(result("not_equal(%a, %a)", pairs), "bool[3] {true, false, false}");
  EXPECT_EQ(result("round(%a)", {"f32[3] {2.5, 3.5, -0.5}"}), "f32[3] {2, 4, -0}");
  EXPECT_EQ(result("sigmoid(%a)", {"f64[3] {-inf, 0, inf}"}), "f64[3] {0, 0.5, 1}");
  EXPECT_EQ(result("add(%a, %b)", {"f16[] {2048}", "f16[] {1}"}), "f16[] {2048}");
  // 4097^2 is a tie, which the tiny addend breaks only if nothing rounds in between.
  EXPECT_EQ(result("fma(%a, %a, %b)", {"f32[] {4097}", "f32[] {1e-20}"}), "f32[] {16785410}");
}

TEST(Arithmetic, EveryOpRunsOnEveryDtypeThatItTakes) {
  for (const ScalarOpInfo& op : kScalarOps) {
    for (const DTypeInfo& type : kDTypes) {
      if (!accepts(op.op, type.dtype) || op.op == ScalarOp::kSelect) continue;
      const std::string operands = std::string("%a, %a, %a").substr(0, op.arity * 4 - 2);
      EXPECT_THAT(
          result(fmt::format("{}({})", op.name, operands), {fmt::format("{}[] {{1}}", type.name)}),
          testing::StartsWith(std::string(op.compares ? "bool" : type.name)));
    }
  }
}

TEST(Movement, CopiesTheRightElements) {
  EXPECT_EQ(result("iota(3)", {}), "i64[3] {0, 1, 2}");
  EXPECT_EQ(result("transpose(%a, [1, 2, 0])", {"i8[2, 1, 3] {1, 2, 3, 4, 5, 6}"}),
            "i8[1, 3, 2] {1, 4, 2, 5, 3, 6}");
  EXPECT_EQ(result("broadcast(%a, [1, 2, 2])", {"i8[2, 1] {1, 2}"}), "i8[1, 2, 2] {1, 1, 2, 2}");
  EXPECT_EQ(result("slice(%a, [1, 2], [1, -2], [1, 2])", {matrix()}), "i32[1, 2] {6, 4}");
  EXPECT_EQ(result("pad(%a, %b, [1], [2], [1])", {"i8[2] {1, 2}", "i8[] {9}"}),
            "i8[6] {9, 1, 9, 2, 9, 9}");
  EXPECT_EQ(result("concat(%b, %a, axis=1)", {matrix(), "i32[2, 1] {7, 8}"}),
            "i32[2, 4] {7, 1, 2, 3, 8, 4, 5, 6}");
}

TEST(Movement, GatherAndScatterShareTheirAddressing) {
  const std::string columns = "i64[2] {-1, 2}";
  const std::string updates = "i32[2, 2] {10, 20, 30, 40}";
  EXPECT_EQ(result("gather(%a, %b, axis=1)", {matrix(), columns}), "i32[2, 2] {3, 3, 6, 6}");
  EXPECT_EQ(result("gather(%a, %b, %c)", {matrix(), "i64[2] {1, 0}", columns}), "i32[2] {6, 3}");
  EXPECT_EQ(result("scatter(%a, %b, %c, axis=1)", {matrix(), updates, columns}),
            "i32[2, 3] {1, 2, 20, 4, 5, 40}");
  EXPECT_EQ(result("scatter(%a, %b, %c, axis=1, combiner=add)", {matrix(), updates, columns}),
            "i32[2, 3] {1, 2, 33, 4, 5, 76}");
}

TEST(Movement, AnIndexOutOfRangeNamesItsNode) {
  EXPECT_EQ(
      refusal([] { return result("gather(%a, %b) from \"emb\"", {"f32[5] {0}", "i64[] {9}"}); }),
      "node 'emb' (gather): index 9 is out of range for an axis of size 5");
  EXPECT_EQ(refusal([] { return result("scatter(%a, %b, %b)", {"i64[5] {0}", "i64[] {-6}"}); }),
            "scatter: index -6 is out of range for an axis of size 5");
}

TEST(Movement, SortIsStableAndNanIsGreatest) {
  const auto order = [](const std::string& descending) {
    return run_text(
        "input %k: f32[5]  %i = iota(5)  %s, %o = sort(%k, %i, " + descending + ") output %o",
        {"f32[5] {0, nan, inf, -0, -1}"});
  };
  EXPECT_EQ(order("false"), "i64[5] {4, 0, 3, 2, 1}");
  EXPECT_EQ(order("true"), "i64[5] {1, 2, 0, 3, 4}");
  EXPECT_EQ(result("sort(%a)", {"i8[2, 2] {4, 3, 2, 1}"}), "i8[2, 2] {3, 4, 1, 2}");
}

TEST(Reductions, CombineAlongTheirAxes) {
  EXPECT_EQ(result("reduce(%a, add, [0])", {matrix()}), "i32[3] {5, 7, 9}");
  EXPECT_EQ(result("reduce(%a, mul, [0, 1])", {matrix()}), "i32[] {720}");
  EXPECT_EQ(result("reduce(%a, max, [1])", {"f32[2, 0] {}"}), "f32[2] {-inf}");
  EXPECT_EQ(result("reduce(%a, and, [0])", {"bool[0] {}"}), "bool[] {true}");
  EXPECT_EQ(result("scan(%a, add, axis=1)", {matrix()}), "i32[2, 3] {1, 3, 6, 4, 9, 15}");
  EXPECT_EQ(result("reduce_window(%a, max, [{size=2, stride=2, low=1}])", {"i8[3] {-3, -1, -2}"}),
            "i8[2] {-3, -1}");
}

TEST(Reductions, FloatsRoundOnce) {
  const std::string terms = "f32[3] {1e8, 1, -1e8}";
  EXPECT_EQ(result("reduce(%a, add, [0])", {terms}), "f32[] {1}");
  EXPECT_EQ(result("dot(%a, %b)", {terms, "f32[3, 1] {1}"}), "f32[1] {1}");
}

TEST(Products, DotHasBatchAndRowAxes) {
  EXPECT_EQ(result("dot(%a, %b, accumulator=i32)", {matrix(), "i32[3, 2] {1, 0, 0, 1, -1, 2}"}),
            "i32[2, 2] {-2, 8, -2, 17}");
  EXPECT_EQ(result("dot(%a, %b, 1, i32)", {"i8[2, 2, 1] {1, 2, 3, 4}", "i8[2, 1, 1] {100, -100}"}),
            "i32[2, 2, 1] {100, 200, -300, -400}");
  EXPECT_EQ(result("dot(%a, %b)", {"f32[2, 0] {}", "f32[0, 3] {}"}), "f32[2, 3] {0}");
}

TEST(Products, ConvolutionHasStridesDilationsAndGroups) {
  const Literals line = {"f32[1, 3, 1] {1, 2, 3}", "f32[2, 1, 1] {1, 10}"};
  EXPECT_EQ(result("convolution(%a, %b, [{size=2, stride=2, low=1}])", line),
            "f32[1, 2, 1] {10, 32}");
  EXPECT_EQ(result("convolution(%a, %b, [{size=2, dilation=2}])", line), "f32[1, 1, 1] {31}");
  EXPECT_EQ(result("convolution(%a, %b, [{size=2, input_dilation=2}])", line),
            "f32[1, 4, 1] {1, 20, 2, 30}");
  EXPECT_EQ(result("convolution(%a, %b, [{}, {size=2}], groups=2)",
                   {"f32[2, 1, 2, 2] {1, 2, 3, 4, 0, 0, 1, 1}",
                    "f32[1, 2, 1, 4] {1, 2, 3, 4, 10, 20, 30, 40}"}),
            "f32[2, 1, 1, 4] {31, 62, 126, 168, 10, 20, 30, 40}");
}

TEST(ControlFlow, IfRunsOneBranch) {
  const std::string call = R"(if(%a, %b,
    { input %x: i8[]  %r = neg(%x)  output %r },
    { input %x: i8[]  %r = mul(%x, %x)  output %r }))";
  EXPECT_EQ(result(call, {"bool[] {true}", "i8[] {3}"}), "i8[] {-3}");
  EXPECT_EQ(result(call, {"bool[] {false}", "i8[] {3}"}), "i8[] {9}");
}

TEST(ControlFlow, WhileCarriesSomeValuesAndFixesOthers) {
  const std::string call = R"(while(%a, %b, %c, {
    input %x: i32[]  input %limit: i32[]
    %twice = add(%x, %x)  %go = less(%twice, %limit)
    output %go  output %twice
  }))";
  EXPECT_EQ(result(call, {"bool[] {true}", "i32[] {3}", "i32[] {100}"}), "i32[] {192}");
  EXPECT_EQ(result(call, {"bool[] {false}", "i32[] {3}", "i32[] {100}"}), "i32[] {3}");
}

TEST(Sizes, DataCanBindOneAndItsGuardsFollow) {
  const std::string text = R"(
    symbol count in [1, 9]
    input %mask: bool[n, 2]
    guard count <= n "too many"
    %ones = cast(%mask, i64)
    %total = reduce(%ones, add, [0, 1])
    bind_size(%total, count)
    %where = custom_call(%mask, "nonzero", [i64[2, count]])
    %rows = size(n)
    output %where  output %rows
  )";
  EXPECT_EQ(run_text(text, {"bool[3, 2] {0, 1, 0, 0, 1, 0}"}), "i64[2, 2] {0, 2, 1, 0} i64[] {3}");
  EXPECT_EQ(refusal([&] { return run_text(text, {"bool[1, 2] {true}"}); }),
            "input 'mask' [1, 2] does not fit: "
            "too many: needs count <= n, got 2 and 1; count = 2; n = 1 is axis 0 of input 'mask'");
  EXPECT_EQ(refusal([&] { return run_text(text, {"bool[1, 2] {false}"}); }),
            "bind_size: the size 'count' must be from 1 to 9, got 0");
}

TEST(Run, Float64RoundsOnlyTheOutputs) {
  const std::string text =
      "input %x: f32[]  %big = constant(f32[] {1e8})  %s = add(%x, %big)  %y = sub(%s, %big) "
      "output %y";
  EXPECT_EQ(run_text(text, {"f32[] {1}"}), "f32[] {0}");
  EXPECT_EQ(run_text(text, {"f32[] {1}"}, {.float64 = true}), "f32[] {1}");
}

TEST(Run, OutputsShareNoBuffer) {
  const std::vector<Tensor> inputs = tensors({matrix()});
  const auto outputs = run(parse("input %x: i32[2, 3]  output %x  output %x"), inputs);
  EXPECT_TRUE(outputs[0] == inputs[0] && outputs[1] == inputs[0]);
  EXPECT_NE(outputs[0].data(), inputs[0].data());
  EXPECT_NE(outputs[0].data(), outputs[1].data());
}

TEST(Evaluate, TakesUnalignedOperands) {
  const Program program = parse("input %x: f64[n, n]  %y = dot(%x, %x, accumulator=f64)");
  const Tensor matrix = tensors({"f64[2, 2] {1, 2, 3, 4}"})[0];
  std::vector<std::byte> bytes(matrix.bytes() + 1);
  std::memcpy(&bytes[1], matrix.data(), matrix.bytes());
  const std::vector operands(2, Tensor::view(DType::kF64, {2, 2}, &bytes[1]));
  const auto results = evaluate(program.nodes[0], operands, std::vector{program.type(1)},
                                {{symbols_in(program)[0], 2}});
  EXPECT_EQ(print_literal(results[0], false), "f64[2, 2] {7, 10, 15, 22}");
}

}  // namespace
}  // namespace cinter::reference
