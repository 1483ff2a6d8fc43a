#include <gmock/gmock.h>

#include "base/refusal.h"
#include "check/layers.h"
#include "check/settings.h"
#include "driver/random_program.h"

namespace cinter {
namespace {

using namespace testing;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;
using Kind = CheckFailure::Kind;
using Verdict = CheckedGroup::Verdict;

std::string mismatch_in(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() == Error::Kind::kMismatch ? error.what() : "(the wrong kind of error)";
  }
  return "(no error)";
}

/// Has the kernel of `node` store `change(x)` for each element `x` of its result.
Options spoil(const char* node, const std::function<loop::Expr(const loop::Expr&)>& change) {
  const auto pass = [change](loop::Function function) {
    visit(function.body, [&](loop::Stmt& stmt) {
      auto* store = std::get_if<loop::Store>(&stmt.form);
      if (store && store->buffer == function.buffers.back()) store->value = change(store->value);
    });
    return function;
  };
  return {.loop_passes = {{{node}, pass}}};
}

loop::Expr plus_one(const loop::Expr& x) { return x + 1; }

// ---- Settings ----

std::string canonical(std::string_view text) {
  const auto settings = check::parse_settings(text);
  return settings ? to_string(*settings) : "false";
}

TEST(Settings, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(canonical(" True; "), "true");
  EXPECT_EQ(canonical("FALSE"), "false");
  EXPECT_EQ(canonical("only_warning=false;rtol=1e-5;atol=1e-8;equal_nan=false"),
            "rtol=1e-05;atol=1e-08;equal_nan=false");
  EXPECT_EQ(canonical("\tNaN = TRUE ; RTOL=1E-3 ;\r\n"), "rtol=0.001;nan=true");
}

TEST(Settings, ThatAreWrongAreRefusedWithTheRightOnes) {
  const auto refused = [](const char* text) { return refusal([&] { return canonical(text); }); };
  EXPECT_THAT(refused("rtl=1"),
              AllOf(HasSubstr("no setting 'rtl'"),
                    HasSubstr("only_warning, rtol, atol, equal_nan, deep, nan, dump")));
  EXPECT_THAT(refused("deep"), HasSubstr("'deep' is true or false"));
  for (const char* text : {"rtol=", "rtol=-1", "rtol=nan", "rtol=1e-5x", "rtol=0,1"})
    EXPECT_THAT(refused(text), HasSubstr("'rtol' is a number")) << text;
  EXPECT_THAT(refused("nan=true;nan=false"), HasSubstr("twice"));
}

// ---- assert_true and isclose ----

class Assertions : public ::testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Targets, Assertions, ::testing::Values("reference", "cpu", "opencl"));

TEST_P(Assertions, FailOrWarnThoughNothingReadsThem) {
  for (const bool only_warning : {false, true}) {
    Builder b;
    const Value x = b.input("x", DType::kF32, {3});
    ops::assert_true(ops::less(x, 5), "too large", only_warning);
    b.output("y", x * 2);
    const Model model = compile(parse(to_string(b.build())), {.target = GetParam()});
    const auto run = [&](float last) {
      return model.run({{"x", vector_of<float>({1, 2, last})}})[0];
    };
    EXPECT_THAT(values(run(3)), ElementsAre(2, 4, 6));
    CaptureStderr();
    const std::string error =
        mismatch_in([&] { EXPECT_THAT(values(run(9)), ElementsAre(2, 4, 18)); });
    const std::string log = GetCapturedStderr();
    EXPECT_THAT(only_warning ? log : error,
                HasSubstr("too large (1 of 3 are false, the first at [2])"));
    EXPECT_EQ(only_warning ? error : log, only_warning ? "(no error)" : "");
  }
}

TEST_P(Assertions, StayInABranchWhoseResultsAreDeadAndRunOnConstants) {
  const Model model = compile(parse(R"(input %c: bool[]
    %dead = if(%c, then_region={
      %no = constant(bool[] {false})  %r = assert_true(%no, message="taken")  output %r
    }, else_region={ %yes = constant(bool[] {true})  output %yes })
    output %c as "y")"),
                              {.target = GetParam()});
  const auto run = [&](bool c) {
    return mismatch_in(
        [&] { std::ignore = model.run({{"c", tabulate<bool>({}, [&](int64_t) { return c; })}}); });
  };
  EXPECT_EQ(run(false), "(no error)");
  EXPECT_THAT(run(true), HasSubstr("taken"));
}

TEST_P(Assertions, IscloseFollowsNumpy) {
  for (const bool equal_nan : {false, true}) {
    Builder b;
    const Value x = b.input("x", DType::kF32, {7});
    b.output("y", ops::isclose(x, b.input("z", DType::kF32, {7}), 0.1, 0.5, equal_nan));
    const NamedTensors inputs = {
        {"x", vector_of<float>({11.4, 11.6, INFINITY, 1, INFINITY, NAN, NAN})},
        {"z", vector_of<float>({10, 10, INFINITY, INFINITY, -INFINITY, NAN, 1})}};
    EXPECT_THAT(values<std::uint8_t>(compile(b.build(), {.target = GetParam()}).run(inputs)[0]),
                ElementsAre(1, 0, 1, 0, 0, equal_nan, 0));
  }
}

// ---- Checks ----

TEST(Check, CostsNothingWhenOffAndChangesNoResultWhenOn) {
  const Model plain = compile(layers());
  const Model checked = compile(layers(), {.check = "true"});
  EXPECT_EQ(compile(layers(), {.check = "false"}).explain("plan"), plain.explain("plan"));
  EXPECT_THAT(plain.explain("plan"), Not(HasSubstr("assert_true")));
  EXPECT_THAT(checked.explain("plan"), HasSubstr("call assert_true"));
  EXPECT_EQ(checked.run(feeds()), plain.run(feeds()));
  for (const CheckedGroup& group : plain.check(feeds()).groups)
    EXPECT_THAT(plain.explain("plan"), HasSubstr(group.kernel + "("));
}

TEST(Check, AFailureSaysWhereAndWhat) {
  Options options = spoil("softmax", plus_one);
  const CheckReport report = compile(layers(), options).check(feeds());
  ASSERT_THAT(report.failures, SizeIs(1));
  const CheckFailure& failure = report.failures[0];
  EXPECT_EQ(failure.output, "p");
  EXPECT_EQ(failure.differing, 11 * kWidth);
  EXPECT_THAT(failure.index, ElementsAre(0, 0));
  EXPECT_NEAR(failure.actual - failure.expected, 1, 1e-6);
  EXPECT_NEAR(failure.worst_error, 1, 1e-6);
  const auto is_complete =
      AllOf(HasSubstr("on cpu: kernel " + report.groups[failure.group].kernel + " (group 4)"),
            HasSubstr("output 'p' [11, 37]: 407 of 407 elements differ"),
            HasSubstr("offset 0, index [0, 0]: fused 1."), HasSubstr("worst error: 1"),
            HasSubstr("from \"softmax\""), HasSubstr("dump=true"));
  EXPECT_THAT(to_string(report), is_complete);

  options.check = "true";
  EXPECT_THAT(mismatch_in([&] { std::ignore = compile(layers(), options).run(feeds()); }),
              is_complete);
  options.check = "only_warning=true";
  CaptureStderr();
  EXPECT_GT(values(compile(layers(), options).run(feeds())[0]).front(), 1);
  EXPECT_THAT(GetCapturedStderr(), is_complete);
}

TEST(Check, RoundingIsNoFailureUnlessTolerancesAreSet) {
  // One step of the row's largest magnitude is much for the elements near zero.
  const Model model =
      compile(layers(), spoil("norm", [](const loop::Expr& x) { return x + 1.5 - 1.5; }));
  NamedTensors inputs = feeds();
  inputs["x"] = tabulate({1, kWidth}, [](int64_t i) { return i == 18 ? 1e-4 : double(i - 18); });
  const CheckReport lenient = model.check(inputs);
  EXPECT_TRUE(lenient.ok()) << to_string(lenient);
  EXPECT_EQ(lenient.groups[0].verdict, Verdict::kRounding);
  EXPECT_FALSE(model.check(inputs, "rtol=1e-5;atol=1e-8").ok());
  EXPECT_TRUE(model.check(inputs, "atol=1e-6").ok());
}

TEST(Check, NanOnBothSidesIsNoFailureUnlessTolerancesAreSet) {
  NamedTensors inputs = feeds();
  inputs["x"].elements<float>()[3] = NAN;
  const Model model = compile(layers());
  EXPECT_TRUE(model.check(inputs).ok());
  EXPECT_TRUE(model.check(inputs, "rtol=1e-3;equal_nan=true").ok());
  EXPECT_FALSE(model.check(inputs, "rtol=1e-3").ok());
  EXPECT_FALSE(model.check(inputs, "equal_nan=false").ok());
}

/// A loop pass that names no node is run on every kernel, the unfused ones too.
Options everywhere(ScalarOp old, const std::function<loop::Expr(const loop::Expr&)>& change) {
  const auto pass = [=](loop::Function function) {
    visit(function.body, [&](loop::Stmt& stmt) {
      auto* store = std::get_if<loop::Store>(&stmt.form);
      if (store == nullptr) return;
      store->value = loop::rewrite(store->value, [&](const loop::Expr& e) {
        return e.as<loop::Apply>() && e.as<loop::Apply>()->op == old ? change(e) : e;
      });
    });
    return function;
  };
  return {.loop_passes = {{{}, pass}}};
}

TEST(Check, AFaultThatBothSidesShareInAProductIsCaught) {
  Builder b;
  b.set_source("fc");
  b.output("y",
           ops::matmul(b.input("x", DType::kF32, {9, 64}), b.input("w", DType::kF32, {64, 40})));
  const Model model =
      compile(b.build(), everywhere(ScalarOp::kMul, [](const loop::Expr& e) { return e * 1.001; }));
  const CheckReport report = model.check({{"x", noise({9, 64}, 1)}, {"w", noise({64, 40}, 2)}});
  ASSERT_THAT(report.failures, SizeIs(1));
  EXPECT_EQ(report.failures[0].kind, Kind::kOp);
  EXPECT_THAT(report.failures[0].nodes, ElementsAre("fc"));
}

TEST(Check, SoIsOneInWhatPreparesWeights) {
  Builder b;
  b.output("y", b.input("x", DType::kF32, {5000}) + ops::tanh(b.constant(noise({5000}, 1))));
  const Model model = compile(b.build(), everywhere(ScalarOp::kTanh, plus_one));
  EXPECT_THAT(
      model.check({{"x", noise({5000}, 2)}}).failures,
      ElementsAre(AllOf(Field(&CheckFailure::kind, Kind::kOp), Field(&CheckFailure::group, 1))));
}

TEST(Check, DeepCatchesOneInAnyOtherOp) {
  const Model model = compile(
      layers(), everywhere(ScalarOp::kTanh, [](const loop::Expr& e) { return e * 1.00001; }));
  EXPECT_TRUE(model.check(feeds()).ok());
  EXPECT_THAT(model.check(feeds(), "deep=true").failures,
              ElementsAre(Field(&CheckFailure::nodes, ElementsAre("gate"))));
}

TEST(Check, NamesTheFirstPassThatChangesTheResults) {
  const auto drop_relu = [](const Program& program) {
    return rewrite(program, [](const Node& node, Builder&, const std::vector<Value>& operands) {
      return node.op == Op(op::Elementwise{ScalarOp::kRelu}) ? operands[0] : Value();
    });
  };
  const Model model = compile(layers(), {.passes = {{"harmless", std::identity(), "simplify"},
                                                    {"hasty", drop_relu, "merge-duplicates"}}});
  for (const char* settings : {"", "deep=true"}) {
    EXPECT_THAT(
        model.check(feeds(), settings).failures,
        ElementsAre(AllOf(Field(&CheckFailure::pass, "hasty"), Field(&CheckFailure::output, "p"))));
  }
  EXPECT_TRUE(compile(layers()).check(feeds(), "deep=true").ok());
}

TEST(Check, NanNamesTheFirstOpThatMakesOneInsideAKernel) {
  const Model model = compile(parse(R"(input %x: f32[3]
      %one = full(f32[] {1}, [3])  %mask = full(f32[] {-inf}, [3])
      %a = div(%one, %x) from "invert"  %b = log(%a) from "log"  %c = max(%b, %mask) from "mask"
      output %c)"));
  const auto blamed = [&](float x) {
    const CheckReport report = model.check({{"x", vector_of<float>({1, x, 2})}}, "nan=true");
    EXPECT_THAT(report.groups, SizeIs(1));
    EXPECT_THAT(report.failures, Each(Field(&CheckFailure::offset, 1)));
    return report.ok() ? "" : report.failures[0].nodes.at(0);
  };
  EXPECT_EQ(blamed(3), "");
  EXPECT_EQ(blamed(-3), "log");
  EXPECT_EQ(blamed(0), "invert");
  EXPECT_EQ(blamed(NAN), "");
}

TEST(Check, DumpShowsWhatEachGroupReadsAndWrites) {
  CaptureStderr();
  std::ignore = compile(layers(), {.check = "dump=true"}).run(feeds());
  EXPECT_THAT(GetCapturedStderr(), AllOf(HasSubstr(": close, from 'gate'\n  in   f32[37] sum"),
                                         HasSubstr("  out  i32[11, 37] sum")));
}

TEST(Check, TheLibrarysProductsAreHeldAgainstFloat64) {
  Builder b;
  b.output("y",
           ops::matmul(b.input("x", DType::kF32, {32, 512}), b.constant(noise({512, 512}, 1))));
  EXPECT_THAT(compile(b.build(), {.target = "cuda"}).check({{"x", noise({32, 512}, 2)}}).groups,
              ElementsAre(AllOf(Field(&CheckedGroup::kernel, "library_product"),
                                Field(&CheckedGroup::verdict, Verdict::kClose))));
}

TEST(Check, RandomProgramsRaiseNoAlarm) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    RandomProgram random(seed);
    NamedTensors inputs;
    for (const Tensor& input : random.inputs())
      inputs[random.program().inputs[inputs.size()].name] = input;
    const CheckReport report = compile(random.program()).check(inputs, "deep=true");
    EXPECT_THAT(report.failures, IsEmpty()) << "seed " << seed << "\n" << to_string(report);
  }
}

}  // namespace
}  // namespace cinter
