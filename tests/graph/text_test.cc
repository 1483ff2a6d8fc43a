#include "graph/text.h"

#include <cstring>
#include <random>
#include <set>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/refusal.h"
#include "cinter/builder.h"
#include "graph/program.h"

namespace cinter {
namespace {

using testing::HasSubstr;

std::string reprint(std::string_view text, PrintOptions options = {}) {
  return to_string(parse(text), options);
}

std::string error_in(std::string_view text) {
  return refusal([&] { return parse(text); });
}

constexpr std::string_view kEveryOp = R"(symbol n in [2, 512]
symbol length in [0, 2147483647]
symbol turns in [0, 2147483647]
symbol count in [0, 2147483647]
input %x: f32[n, 4]
input %"is/on": bool[]
input %image: f16[1, 8, 4]
guard n <= 100 "too long" from "check"
%0: f32[] = constant(f32[] {-0})
%1: i64[n] = iota(n)
%2: i64[] = size(floordiv(n, 2) + 1)
%3: f32[n, 4] = exp(%x) from "layer/exp"
%4: bool[n, 4] = cast(%3, bool)
%5: f32[4, 2] = broadcast(%0, [4, 2])
%6: f32[4*n] = reshape(%x, [4*n])
%7: f32[4, n] = transpose(%x, [1, 0])
%8: f32[n, 2] = slice(%x, starts=[n - 1, 0], steps=[-1, 2], shape=[n, 2])
%9: f32[n + 1, 7] = pad(%x, %0, low=[1, 0], high=[0, 0], interior=[0, 1])
%10: f32[n, 6] = concat(%x, %8, axis=1)
%11: f32[n, 4] = gather(%x, %1, axis=0)
%12: f32[n, 4] = scatter(%x, %11, %1, axis=0, combiner=none)
%13: f32[n] = reduce(%x, combiner=max, axes=[1])
%14: f32[n, 2] = reduce_window(%x, combiner=add, windows=[{}, {size=2, stride=2}])
%15: f32[n, 4] = scan(%x, combiner=mul, axis=0)
%16: f32[n], %17: i64[n] = sort(%13, %1, descending=true)
%18: f32[n, 2] = dot(%x, %5, batch_rank=0, accumulator=f32)
%19: f16[3, 2, 2] = constant(f16[3, 2, 2] {0.5})
%20: f32[1, 7, 2] = convolution(%image, %19, windows=[{size=3, low=1}], groups=2, accumulator=f32)
%21: f32[n, 4] = if(%"is/on", %x, then_region={
  input %a: f32[n, 4]
  output %a
}, else_region={
  input %0: f32[n, 4]
  %1: f32[n, 4] = fusion(%0, {
    input %0: f32[n, 4]
    %1: f32[n, 4] = neg(%0)
    output %1
  })
  output %1
})
%22: f32[length], %rows: bool[turns] = while(%"is/on", %13, %"is/on", body={
  input %0: f32[length]
  input %go: bool[]
  %1: bool[] = not(%go)
  %2: f32[2*length] = concat(%0, %0, axis=0)
  output %1
  output %2
  output %go as ""
}, varying=[{result=0, axis=0, size=length}], stacked=[turns])
bind_size(%2, count)
%23: i64[2, count] = custom_call(%4, name="nonzero", results=[i64[2, count]])
%24: f32[n, 4] = materialize(%21)
%ones: f32[n] = full(value=f32[] {1}, shape=[n])
%bits: u32[n] = bitcast(%ones, u32)
%more: f32[2*n] = append(%ones, %ones, %2, axis=0, length=2*n)
%sure: bool[] = assert_true(%"is/on", message="it is off", only_warning=true)
%nan: bool[1, 7, 2] = not_equal(%20, %20)
%taps: f32[1, 2, 2] = full(value=f32[] {1}, shape=[1, 2, 2])
%mended: f32[1, 7, 2] = masked_convolution(%20, %taps, %nan, %20, windows=[{}], groups=1)
%half: f16[1, 7, 2] = cast(%mended, f16, implicit=true)
%scales: f32[1, 2] = full(value=f32[] {2}, shape=[1, 2])
%levels: u8[n, 4] = quantize(%x, %scales, dtype=u8, axis=1, block=2)
%reals: f32[n, 8] = dequantize(%levels, %scales, axis=1, block=4, bits=4)
%tiles: f32[2, n, 3] = pack(%x, order=[1, 0], tiled=[1], tiles=[3])
%plain: f32[n, 4] = unpack(%tiles, order=[1, 0], tiled=[1], tiles=[3], shape=[n, 4])
%both: f32[n, 8] = concat_in_place(%x, %plain, axis=1)
%sums: f32[n] = reduce_tuple(%both, axes=[1], identity=[f32[] {0}], combiner={
  input %a: f32[]
  input %b: f32[]
  %sum: f32[] = add(%a, %b)
  output %sum
})
output %24 as "y"
output %x
)";

TEST(Text, EveryOpReadsBackAsWritten) {
  const Program program = parse(kEveryOp);
  EXPECT_EQ(to_string(program), "version 1\n" + std::string(kEveryOp));
  std::set<std::size_t> kinds = {Op(op::Fusion{}).index()};
  for (const Node& node : program.nodes) kinds.insert(node.op.index());
  EXPECT_EQ(kinds.size(), std::variant_size_v<Op>);
}

TEST(Text, WhatCanBeInferredMayBeLeftOut) {
  EXPECT_EQ(reprint("input %a: f32[n, k]  input %b: f32[m, 3]  %y = dot(%a, %b)  output %y"),
            R"(symbol n in [0, 2147483647]
symbol k in [0, 2147483647]
symbol m in [0, 2147483647]
input %a: f32[n, k]
input %b: f32[m, 3]
guard k == m "inner sizes differ"
%y: f32[n, 3] = dot(%a, %b, batch_rank=0, accumulator=f32)
output %y
)");
}

TEST(Text, TheGuardsOfAFusionGoToTheProgramAroundIt) {
  const Program program = parse(R"(
    input %a: f32[n]  input %b: f32[m]
    %y = fusion(%a, %b, { input %a: f32[n]  input %b: f32[m]  %y = add(%a, %b)  output %y })
  )");
  EXPECT_EQ(program.guards.size(), 1);
  EXPECT_EQ(program.nodes[0].as<op::Fusion>()->body->guards.size(), 0);
  EXPECT_EQ(parse(to_string(program)), program);
}

TEST(Text, AFileAsEditorsSaveItReadsTheSame) {
  EXPECT_EQ(reprint("\xef\xbb\xbf# caf\xc3\xa9\r\n\tinput %x : f32[ n , 2, ] # x\r\n\r\noutput %x"),
            reprint("input %x: f32[n, 2]\noutput %x\n"));
}

TEST(Text, AnyNameSurvives) {
  std::string name;
  for (int byte = 0; byte < 256; ++byte) name += static_cast<char>(byte);
  Builder builder;
  const Value x = builder.input(name, {DType::kF32, {Symbol("min"), Symbol("min"), Symbol(name)}});
  builder.set_source(name);
  builder.output(name, builder.emit(op::Materialize{}, {x}));
  const std::string text = to_string(std::move(builder).build());
  const Program parsed = parse(text);
  EXPECT_EQ(parsed.inputs[0].name, name);
  EXPECT_EQ(parsed.nodes[0].source, name);
  EXPECT_EQ(parsed.outputs[0].name, name);
  EXPECT_EQ(to_string(parsed), text);
}

TEST(Text, ConstantsKeepEveryBit) {
  std::mt19937 random(1);
  for (const DTypeInfo& row : kDTypes) {
    for (int trial = 0; trial < 200; ++trial) {
      Tensor tensor(row.dtype, {trial % 70});
      for (std::byte& byte : std::span(tensor.data(), tensor.bytes())) {
        // Bytes of all ones and all zeros make NaNs and subnormals common.
        const auto bits = std::array<std::uint64_t, 3>{0, 255, random()}[random() % 3];
        byte = static_cast<std::byte>(row.dtype == DType::kBool ? bits % 2 : bits);
      }
      Builder builder;
      builder.emit(op::Constant{tensor});
      const std::string text = to_string(std::move(builder).build());
      ASSERT_TRUE(parse(text).nodes[0].as<op::Constant>()->value == tensor) << text;
    }
  }
}

TEST(Text, SpecialFloatsHaveNames) {
  const std::string text = "%0: f32[6] = constant(f32[6] {nan, -nan, inf, -inf, -0, 0x7fc00001})\n";
  EXPECT_EQ(reprint(text), text);
}

TEST(Text, OnlyLargeConstantsAreElided) {
  const std::string text = "%a = constant(u8[100] \"01" + std::string(198, '0') + "\")" +
                           "%b = constant(u8[100] {7})  %c = constant(u8[2] {1, 2})";
  const std::string elided = reprint(text, {.elide_constants = true});
  EXPECT_EQ(elided, R"(%a: u8[100] = constant(u8[100] ...)
%b: u8[100] = constant(u8[100] {7})
%c: u8[2] = constant(u8[2] {1, 2})
)");
  EXPECT_THAT(error_in(elided), HasSubstr("elements were left out"));
}

TEST(Text, AnonymousTextKeepsRangesAndDropsNames) {
  const Program program = parse(R"(
    symbol old in [1, 8]
    input %x: f32[new, old]
    %y = neg(%x) from "negate"
    output %y
  )");
  EXPECT_EQ(to_string(program, {.anonymous = true}), R"(symbol s0 in [0, 2147483647]
symbol s1 in [1, 8]
input %0: f32[s0, s1]
%1: f32[s0, s1] = neg(%0)
output %1
)");
  const std::vector<Symbol> symbols = symbols_in(program);
  EXPECT_EQ(to_string(Shape(symbols.begin(), symbols.end())), "[new, old]");
}

TEST(Text, ErrorsGiveTheirPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y = frob(%x)", "6: there is no op 'frob'"},
      {"%y = neg(%z)", "10: %z is not defined"},
      {"%x = neg(%x)", "1: %x is already defined"},
      {"%y: f32[3] = neg(%x)", "1: %y is f32[n], not f32[3]"},
      {"%y = neg(%x", "12: expected ',' or ')', got the end of the text"},
      {"%y = add(%x)", "6: add: expected 2 operands, got 1: f32[n]"},
      {"%y, %z = neg(%x)", "10: neg gives 1 results here, not 2"},
      {"%y = neg(x)", "10: expected an operand such as %x, got 'x'"},
      {"%y = scan(%x, add, dim=0)", "20: expected one each of combiner, axis, got 'dim'"},
      {"%y = scan(%x, axis=0, axis=0)", "23: 'axis' is given twice"},
      {"%y = scan(%x, axis=0)", "6: scan needs its attribute 'combiner'"},
      {"%y = cast(%x, float)", "15: expected a dtype such as f32, got 'float'"},
      {"%y = iota(m)", "11: the symbol 'm' is not declared"},
      {"symbol n", "8: the symbol 'n' is already declared"},
      {"symbol m in [3, 2]", "17: the range [3, 2] is empty"},
      {"guard n < 3", "9: expected '==', '<=' or 'broadcasts_to', got '<'"},
      {"guard n <= -1 \"never\"", "1: never: needs n <= -1"},
      {"output %x as \"y", "14: this string has no closing quote"},
      {"output %x as \"\xc3\xa9\" ?", "18: expected a statement, got '?'"},
      {"%y = constant(u8[] {256})", "21: '256' is not a value of u8"},
      {"%y = constant(f16[] {7e4})", "22: '7e4' is not a value of f16"},
      {"%y = constant(i8[3] {1, 2})", "15: i8[3] takes 3 elements or one, got 2"},
      {"%y = constant(i8[3] \"00\")", "21: i8[3] takes 6 hex digits, got 2"},
      {"%y = fusion({ output %x })", "22: %x is not defined in this region"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_EQ(error_in("input %x: f32[n]\r\n" + line), "line 2, column " + message);
  }
  EXPECT_EQ(error_in(""), "line 1, column 1: expected a statement, got the end of the text");
  EXPECT_THAT(error_in("\xff\xfei"), HasSubstr("a program is UTF-8"));
}

TEST(Text, InputPastALimitIsRefused) {
  std::string regions;
  for (int i = 0; i < 10000; ++i) regions += "fusion({";
  EXPECT_THAT(error_in(regions), HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(error_in("%y = iota(" + std::string(10000, '(')), HasSubstr("nested more than 200"));
  EXPECT_THAT(error_in("%y = constant(f32[1000000000000] {0})"), HasSubstr("past the limit"));
}

TEST(Text, ADamagedProgramParsesOrIsRefused) {
  for (std::size_t i = 0; i < kEveryOp.size(); ++i) {
    const std::string text = std::string(kEveryOp).erase(i, 1);
    ASSERT_THAT(error_in(text), testing::AnyOf("(no error)", testing::StartsWith("line "),
                                               HasSubstr("no earlier op binds it")))
        << text;
  }
}

}  // namespace
}  // namespace cinter
