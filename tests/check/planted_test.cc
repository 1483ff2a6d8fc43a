// Faults are planted through the public hook for loop passes. Each must be caught, blamed on its
// own group alone, and shrunk to a few ops that replay.

#include <filesystem>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "base/dim_bounds.h"
#include "check/layers.h"
#include "cinter/files.h"
#include "loop/function.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;
using namespace loop;
using ::testing::Contains;
using ::testing::SizeIs;
using Pass = std::function<Function(Function)>;

Pass on_statements(const std::function<void(Stmt&, const Function&)>& change) {
  return [change](Function function) {
    const Function original = function;
    visit(function.body, [&](Stmt& stmt) { change(stmt, original); });
    return function;
  };
}

/// Changes what is stored in the kernel's last output.
Pass on_results(const std::function<void(Store&)>& change) {
  return on_statements([change](Stmt& stmt, const Function& function) {
    auto* store = std::get_if<Store>(&stmt.form);
    if (store && store->buffer == function.buffers.back()) change(*store);
  });
}

Pass on_expressions(const std::function<Expr(const Expr&)>& rule) {
  return on_statements([rule](Stmt& stmt, const Function&) {
    if (auto* store = std::get_if<Store>(&stmt.form)) store->value = rewrite(store->value, rule);
  });
}

Pass on_op(ScalarOp op, const std::function<Expr(const Expr&)>& rule) {
  return on_expressions(
      [=](const Expr& e) { return e.as<Apply>() && e.as<Apply>()->op == op ? rule(e) : e; });
}

/// Changes where the kernel's arguments of `size` elements are read.
Pass on_reads(int64_t size, const std::function<Dim(const Dim&)>& index) {
  return on_expressions([=](const Expr& e) {
    const auto* read = e.as<Load>();
    const bool is_it =
        read && read->buffer->memory == Array::Memory::kGlobal && read->buffer->type.size() == size;
    return is_it ? load(read->buffer, {index(read->indices.front())}) : e;
  });
}

Pass on_combiners(ScalarOp old, ScalarOp combiner) {
  return on_statements([=](Stmt& stmt, const Function&) {
    auto* store = std::get_if<Store>(&stmt.form);
    if (store && store->combiner == old) store->combiner = combiner;
  });
}

/// The last lane of each vector that is not full is left out.
void drop_tail(Stmt& stmt, const Function& /*function*/) {
  auto* lanes = std::get_if<For>(&stmt.form);
  if (!lanes || lanes->kind != LoopKind::kVector || lanes->index.extent() == lanes->width) return;
  const Symbol fewer = Symbol::index("fewer", max(lanes->index.extent() - 1, 0));
  lanes->body = substitute(lanes->body, {{lanes->index, fewer}});
  lanes->index = fewer;
}

struct Fault {
  const char* name;
  const char* node;
  Pass pass;
};

constexpr int64_t kWidth = testing::kWidth;

std::vector<Fault> faults() {
  using enum ScalarOp;
  return {
      {"WrongAxis", "mix",
       on_reads(kWidth * kWidth,
                [](const Dim& i) { return mod(i, kWidth) * kWidth + floor_div(i, kWidth); })},
      {"DroppedTail", "gate", on_statements(drop_tail)},
      {"SwappedOperands", "norm",
       on_op(kSub, [](const Expr& e) { return e.operand(1) - e.operand(0); })},
      {"ScaleOffByATenthOfAPercent", "norm",
       on_results([](Store& s) { s.value = s.value * 1.001; })},
      {"SameScaleAfterAProduct", "project",
       on_results([](Store& s) { s.value = s.value * 1.001; })},
      {"OffByOne", "bias", on_reads(kWidth, [](const Dim& i) { return min(i + 1, kWidth - 1); })},
      {"DroppedRelu", "relu", on_op(kRelu, [](const Expr& e) { return e.operand(0); })},
      {"WrongCombiner", "softmax", on_combiners(kAdd, kMax)},
      {"WrongFunction", "gate",
       on_op(kTanh, [](const Expr& e) { return apply(kErf, e.operands()); })},
      {"LostPrecision", "softmax",
       on_op(kExp, [](const Expr& e) { return cast(cast(e, DType::kBF16), DType::kF32); })},
      {"OneWrongElement", "gate", on_results([](Store& s) {
         s.value =
             choose(less_equal(s.index, 200) & less_equal(200, s.index), s.value + 0.01, s.value);
       })},
      {"NanFromNowhere", "gate",
       on_op(kTanh, [](const Expr& e) { return e + apply(kSqrt, {e}) * 0; })},
      {"IntegerOffByOne", "count", on_results([](Store& s) { s.value = s.value + 1; })},
  };
}

class Planted : public ::testing::TestWithParam<std::tuple<const char*, Fault>> {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  fs::path folder = fs::temp_directory_path() / fmt::format("cinter repro {}", getpid());
};

TEST_P(Planted, IsCaughtBlamedAndShrunk) {
  const auto& [target, fault] = GetParam();
  const Options clean{.target = target};
  const Options faulty{.target = target, .loop_passes = {{{fault.node}, fault.pass}}};
  const CheckReport report = compile(testing::layers(), faulty).check(testing::feeds(), "", folder);
  ASSERT_THAT(report.groups.size(), ::testing::Ge(5));
  ASSERT_THAT(report.failures, SizeIs(1));
  const CheckFailure& failure = report.failures.front();
  EXPECT_THAT(failure.nodes, Contains(fault.node));
  for (const CheckedGroup& group : report.groups)
    EXPECT_EQ(group.verdict == CheckedGroup::Verdict::kFailed, group.id == failure.group);

  const Program repro = read(failure.reproducer);
  ASSERT_THAT(repro.nodes, SizeIs(1));
  EXPECT_LE(repro.nodes[0].as<op::Fusion>()->body->nodes.size(), 5) << to_string(repro);
  NamedTensors inputs;
  for (const Program::Named& input : repro.inputs)
    inputs[input.name] = read_npy(failure.reproducer.parent_path() / (input.name + ".npy"));
  EXPECT_FALSE(compile(repro, faulty).check(inputs).ok());
  EXPECT_TRUE(compile(repro, clean).check(inputs).ok());
}

std::string name_of_case(const ::testing::TestParamInfo<Planted::ParamType>& info) {
  return fmt::format("{}_{}", std::get<1>(info.param).name, std::get<0>(info.param));
}

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

INSTANTIATE_TEST_SUITE_P(Cpu, Planted,
                         ::testing::Combine(::testing::Values("cpu"),
                                            ::testing::ValuesIn(faults())),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Others, Planted,
                         ::testing::Combine(::testing::Values("c", "cuda", "opencl"),
                                            ::testing::Values(faults()[3])),
                         name_of_case);

}  // namespace
}  // namespace cinter
