#include <gmock/gmock.h>

#include "api/tensors.h"
#include "base/refusal.h"
#include "cinter/cinter.h"

namespace cinter {
namespace {

using namespace testing;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// `a` and `b` are equal kernels, from different nodes.
Program two_branches() {
  return parse(R"(
    input %x: f32[n]
    input %z: f32[n]
    %a = mul(%x, %x)
    %b = mul(%z, %z)
    output %a
    output %b)");
}

const NamedTensors& feeds() {
  static const NamedTensors tensors = {{"x", vector_of<float>({3, 4})},
                                       {"z", vector_of<float>({5, 6})}};
  return tensors;
}

TEST(Builder, BroadcastsAndRefusesAShapeAtTheCallThatHasIt) {
  Builder b;
  const Value column = b.input("column", DType::kF32, {"n", 1});
  const Value row = b.parameter("row", vector_of<float>({1, 2, 3}));
  b.output("y", 2 * column + row);
  EXPECT_EQ(b.find("y").shape(), (Shape{b.dim("n"), 3}));
  EXPECT_THAT(refusal([&] { return row + b.full({2}, 0); }),
              HasSubstr("[3] and [2] don't broadcast"));
  EXPECT_THAT(refusal([&] { return ops::matmul(column, row); }), HasSubstr("inner sizes differ"));
  EXPECT_THAT(refusal([&] { return row + Value(); }), HasSubstr("absent"));
  EXPECT_THAT(refusal([&] { return b.input("column", DType::kF32, {}); }), HasSubstr("twice"));
  EXPECT_THAT(refusal([&] { return b.input("w", DType::kF32, {-1}); }), HasSubstr("Name a size"));
  const Tensor x = vector_of<float>({10, 20}).reshaped({2, 1});
  EXPECT_THAT(values(compile(b.build()).run({{"column", x}})[0]),
              ElementsAre(21, 22, 23, 41, 42, 43));
}

TEST(Builder, ExtendsAProgramAndDropsWhatNoOutputNeeds) {
  Builder b(compile(two_branches()).program());
  b.output("total", ops::sum(b.find("a"), {0}));
  const Model model = compile(b.build());
  EXPECT_THAT(values(model.run(feeds())[0]), ElementsAre(25));
  EXPECT_EQ(model.stats().kernels, 1);
  EXPECT_THAT(model.explain("graph"), Not(HasSubstr("from \"b\"")));
  EXPECT_THAT(values(compile(b.build(), {.outputs = {"b"}}).run(feeds())[0]), ElementsAre(25, 36));
}

TEST(Program, NamesThatAreNoWordsSurviveItsText) {
  Builder b;
  const Value x = b.input("input:0", DType::kF32, {2});
  b.output("y", -b.name(-x, "/layer 1/\"out\""));
  b.output("1", b.name(x * x, "2"));
  const Program back = parse(to_string(b.build()));
  EXPECT_EQ(back, b.build());
  EXPECT_EQ(back.find("/layer 1/\"out\""), 1);
  EXPECT_EQ(back.find("1"), back.find("2"));
}

TEST(Plan, RunsOnTheCallersBuffersAgainAndAgain) {
  Plan plan = compile(two_branches()).plan();
  const Tensor x = vector_of<float>({1, 2});
  const Tensor a = filled({2}, 0);
  plan.bind("x", x);
  plan.bind("z", x);
  plan.bind("a", a);
  plan.validate();
  EXPECT_THAT(values(a), ElementsAre(0, 0));
  plan.run();
  EXPECT_THAT(values(a), ElementsAre(1, 4));
  x.elements<float>()[1] = 7;
  plan.run();
  EXPECT_THAT(values(a), ElementsAre(1, 49));
  EXPECT_THAT(values(plan.outputs().at("b")), ElementsAre(1, 49));
  EXPECT_THAT(to_string(plan), HasSubstr("launch k0_mul"));
}

TEST(Plan, ADryRunFindsWhatARunWould) {
  Plan plan = compile(two_branches()).plan();
  const auto problem = [&] { return refusal([&] { plan.validate(); }); };
  plan.bind("x", filled({2}, 1));
  EXPECT_THAT(problem(), HasSubstr("input 'z' is missing"));
  const Tensor z = filled({3}, 1);
  plan.bind("z", z);
  EXPECT_THAT(problem(), HasSubstr("input 'z': expected f32[n], got f32[3]"));
  plan.bind("x", z);
  plan.bind("b", filled({4}, 0));
  EXPECT_THAT(problem(), HasSubstr("output 'b' is f32[3], but its buffer is f32[4]"));
  EXPECT_THAT(refusal([&] { plan.run(); }), HasSubstr("its buffer is f32[4]"));
  plan.bind("b", z);
  EXPECT_THAT(problem(), HasSubstr("overlaps"));
  EXPECT_THAT(refusal([&] { plan.bind("c", z); }), HasSubstr("no input or output 'c'"));
  plan.bind("b", filled({3}, 0));
  plan.run();
  EXPECT_THAT(values(plan.outputs().at("b")), ElementsAre(1, 1, 1));
}

Program multiply_to_add(const Program& program) {
  return rewrite(program, [](const Node& node, Builder&, const std::vector<Value>& x) {
    return name_of(node.op) == "mul" ? x[0] + x[1] : Value();
  });
}

TEST(GraphPasses, CanBeListedSkippedAddedAndDumped) {
  EXPECT_EQ(pass_names().front(), "lower-precision");
  EXPECT_EQ(pass_names().back(), "fuse");
  std::vector<std::string> seen;
  std::string after_mine;
  Options options{.skip = {"merge-duplicates"}, .passes = {{"mine", multiply_to_add, "simplify"}}};
  options.dump = [&](std::string_view pass, const Program& program) {
    seen.emplace_back(pass);
    if (pass == "mine") after_mine = to_string(program);
  };
  EXPECT_THAT(values(compile(two_branches(), options).run(feeds())[0]), ElementsAre(6, 8));
  EXPECT_THAT(std::span(seen).first(5), ElementsAre("lower-precision", "compute-in-f32", "simplify",
                                                    "mine", "sink-dequantize"));
  EXPECT_THAT(seen, Contains("mine").Times(1));
  EXPECT_THAT(seen, Not(Contains("merge-duplicates")));
  EXPECT_THAT(after_mine, HasSubstr("add(%x, %x)"));
}

TEST(GraphPasses, AWrongOneIsNamed) {
  const auto refused = [](const Options& options) {
    return refusal([&] { return compile(two_branches(), options); });
  };
  EXPECT_THAT(refused({.skip = {"simplfy"}}),
              HasSubstr("no pass 'simplfy': the passes are lower-precision, compute-in-f32"));
  const auto breaks = [](Program program) {
    program.nodes[0].operands[0] = 99;
    return program;
  };
  EXPECT_THAT(refused({.passes = {{"mine", breaks}}}), HasSubstr("the pass 'mine': node 'a'"));
  const auto drops = [](Program program) {
    program.outputs.pop_back();
    return program;
  };
  EXPECT_THAT(refused({.passes = {{"mine", drops}}}), HasSubstr("changed the names or types"));
}

loop::Function negate_stores(loop::Function function) {
  visit(function.body, [](loop::Stmt& stmt) {
    if (auto* store = std::get_if<loop::Store>(&stmt.form)) store->value = -store->value;
  });
  return function;
}

TEST(LoopPasses, MayNotReachOutsideTheirKernel) {
  const auto stray = std::make_shared<const loop::Array>("stray", Type{DType::kF32, {1}});
  for (const loop::Expr& value :
       {loop::load(stray, {0}),
        loop::cast(loop::index_value(Symbol::index("i", 2)), DType::kF32)}) {
    const auto store_it = [&](loop::Function function) {
      visit(function.body, [&](loop::Stmt& stmt) {
        if (auto* store = std::get_if<loop::Store>(&stmt.form)) store->value = value;
      });
      return function;
    };
    EXPECT_THAT(
        refusal([&] { return compile(two_branches(), {.loop_passes = {{{"a"}, store_it}}}); }),
        HasSubstr("that the kernel lacks"));
  }
}

TEST(LoopPasses, TouchOnlyTheKernelOfTheirNodes) {
  for (const char* target : {"cpu", "c", "cuda", "opencl"}) {
    const Model model =
        compile(two_branches(), {.target = target, .loop_passes = {{{"b"}, negate_stores}}});
    const std::vector<Tensor> results = model.run(feeds());
    EXPECT_THAT(values(results[0]), ElementsAre(9, 16));
    EXPECT_THAT(values(results[1]), ElementsAre(-25, -36));
  }
  EXPECT_THAT(refusal([] {
                return compile(two_branches(), {.loop_passes = {{{"a", "b"}, negate_stores}}});
              }),
              HasSubstr("no kernel has ops from 'a' and 'b'"));
}

/// Each element twice in a row.
void stutter(void* packed, std::int32_t count) {
  const std::span arguments(static_cast<Argument*>(packed), count);
  const BufferDescriptor& from = arguments[0].buffer;
  for (int64_t i = 0; i < 2 * from.shape[0]; ++i)
    static_cast<float*>(arguments[1].buffer.data)[i] = static_cast<const float*>(from.data)[i / 2];
}

loop::Function differences() {
  const Symbol n("n", {1, kMaxDim});
  const te::Tensor x = te::placeholder("x", {DType::kF32, {n}});
  const te::Tensor squares = te::compute("squares", {n}, [&](const Dim& i) { return x(i) * x(i); });
  const te::Tensor y =
      te::compute("y", {n - 1}, [&](const Dim& i) { return squares(i + 1) - squares(i); });
  te::Schedule schedule({y});
  schedule[y].parallel(y->axes[0]);
  return te::lower(schedule, "differences", {y, x});
}

TEST(CustomOps, ACFunctionAndAKernelRunAmongOtherOps) {
  const auto doubled = [](std::span<const Type> operands) {
    if (operands.size() != 1 || operands[0].rank() != 1) throw Error("it takes one vector");
    return std::vector<Type>{{DType::kF32, {operands[0].shape[0] * 2}}};
  };
  register_op("stutter", doubled, stutter);
  register_op("differences", differences());

  Builder b;
  const Value x = b.input("x", DType::kF32, {"length"});
  const Value twice = ops::custom(b, "stutter", {x + 1})[0];
  b.output("y", -ops::custom(b, "differences", {twice})[0]);
  EXPECT_THAT(refusal([&] { return ops::custom(b, "stutter", {x, x}); }),
              HasSubstr("stutter: it takes one"));
  EXPECT_THAT(refusal([&] { return ops::custom(b, "differences", {b.full({2, 2}, 0)}); }),
              HasSubstr("'x' must be f32[n], but is f32[2, 2]"));
  EXPECT_THAT(refusal([&] { return ops::custom(b, "shuffle", {x}); }),
              HasSubstr("no custom op 'shuffle'"));

  for (const char* target : {"cpu", "c", "cuda", "opencl", "reference"}) {
    const Model model = compile(parse(to_string(b.build())), {.target = target});
    EXPECT_THAT(values(model.run({{"x", vector_of<float>({1, 3})}})[0]), ElementsAre(0, -12, 0));
    EXPECT_THAT(refusal([&] { return model.run({{"x", filled({0}, 0)}}); }),
                HasSubstr("length = 0 is axis 0 of input 'x'"));
  }
  std::vector<Instruction::Kind> kinds;
  const Plan plan = compile(b.build()).plan();
  for (const Instruction& instruction : plan.instructions()) kinds.push_back(instruction.kind);
  using enum Instruction::Kind;
  EXPECT_THAT(kinds, ElementsAre(kKernel, kCustomCall, kKernel, kKernel, kKernel));
  EXPECT_THAT(refusal([] {
                return parse("input %x: f32[4]\n%y = custom_call(%x, \"stutter\", [f32[4]])");
              }),
              HasSubstr("not those that 'stutter' gives"));
}

TEST(Tensors, GiveTheirElementsOnlyAtTheirWidth) {
  const Tensor x(DType::kF32, {3});
  EXPECT_EQ(x.elements<std::uint32_t>().size(), 3);
  EXPECT_THAT(refusal([&] { return x.elements<double>(); }), HasSubstr("are not of 8 bytes"));
}

TEST(CustomOps, CannotReachTheRuntimesOwnFunctionsUnchecked) {
  const auto refused = [](const std::string& call) {
    return refusal([&] { return parse("input %x: f32[2, 2]\n%y = custom_call(" + call + ")"); });
  };
  EXPECT_THAT(refused(R"("sort", [f32[2]])"), HasSubstr("use the op 'sort'"));
  EXPECT_THAT(refused(R"("assert_true", [f32[2]])"), HasSubstr("use the op 'assert_true'"));
  EXPECT_THAT(refused(R"(%x, "library_product", [f32[2, 2]])"), HasSubstr("two matrices"));
  EXPECT_THAT(refused(R"(%x, %x, "library_product", [f32[1]])"), HasSubstr("two matrices"));
}

}  // namespace
}  // namespace cinter
