#include <gmock/gmock.h>

#include "ops/attention.h"
#include "passes/attention.h"
#include "passes/cleanup.h"
#include "passes/slices.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

std::vector<std::string> results_of_dots(const Program& program) {
  std::vector<std::string> types;
  const Program live = remove_dead_code(program);
  for (const Node& node : live.nodes) {
    if (node.as<op::Dot>()) types.push_back(to_string(live.type(node.results[0])));
  }
  return types;
}

TEST(HoistSlices, ComputesOnlyTheRowsThatAreRead) {
  const std::string text = R"(
      input %x: f32[2, 9, 8]
      input %w: f32[8, 8]
      %a = dot(%x, %w)
      %sums = reduce(%a, combiner=add, axes=[2])
      %kept = reshape(%sums, [2, 9, 1])
      %wide = broadcast(%kept, [2, 9, 8])
      %normal = div(%a, %wide)
      %b = dot(%normal, %w)
      %y = slice(%b, [0, 8, 0], [1, 1, 1], [2, 1, 8])
      output %y
  )";
  using ::testing::ElementsAre;
  EXPECT_THAT(results_of_dots(hoist_slices(parse(text))),
              ElementsAre("f32[2, 1, 8]", "f32[2, 1, 8]"));
  EXPECT_THAT(results_of_dots(hoist_slices(parse(text + "output %sums"))),
              ElementsAre("f32[2, 9, 8]", "f32[2, 1, 8]"));
  EXPECT_THAT(results_of_dots(hoist_slices(parse(text + "output %b"))),
              ElementsAre("f32[2, 9, 8]", "f32[2, 9, 8]"));
}

/// Whether causal attention over so many tokens becomes a group that takes no mask.
bool is_grouped(const Dim& tokens, bool gives_weights, const Target& target = {}) {
  Builder b;
  const Value x = b.input("x", {kF32, {1, 2, tokens, 8}});
  Scoring scoring;
  scoring.visible = less_equal(arange(b, tokens), unsqueeze(arange(b, tokens), {1}));
  const Attended attended = attention(x, x, x, scoring);
  b.output("y", attended.output);
  if (gives_weights) b.output("weights", attended.weights);
  const Program grouped =
      remove_dead_code(group_attention(remove_dead_code(simplify(b.build())), target));
  return std::ranges::none_of(grouped.values, [&](const Program::ValueInfo& value) {
    return std::ranges::count(value.type.shape, tokens) > 1;
  });
}

TEST(GroupAttention, LeavesNoMatrixOfRowsByKeys) {
  EXPECT_TRUE(is_grouped(Symbol("n"), false));
  EXPECT_TRUE(is_grouped(512, false));
  EXPECT_FALSE(is_grouped(64, false));
  EXPECT_FALSE(is_grouped(512, true));
  Target gpu;
  gpu.gpu.emplace();
  EXPECT_TRUE(is_grouped(512, false, gpu));
}

}  // namespace
}  // namespace cinter::passes
