#include "passes/fuse.h"

#include <algorithm>
#include <string>

#include <gtest/gtest.h>

#include "fusion/shared_axes.h"
#include "graph/text.h"
#include "passes/layout.h"
#include "passes/packing.h"
#include "passes/weights.h"

namespace cinter::passes {
namespace {

int64_t kernels(const std::string& text) {
  const Target target;
  const Program fused = fuse(split_off_weights(pack_weights(parse(text), target)).main, target);
  return std::ranges::count_if(fused.nodes,
                               [](const Node& node) { return node.as<op::Fusion>() != nullptr; });
}

TEST(Fuse, AChainOfViewsAndElementwiseOps) {
  EXPECT_EQ(kernels(R"(
    input %x: f32[n, 6]
    %a = exp(%x)
    %b = transpose(%a, [1, 0])
    %c = reshape(%b, [2, 3*n])
    %d = tanh(%c)
    output %d)"),
            1);
}

TEST(Fuse, AReshapeAloneNeedsNoKernel) {
  EXPECT_EQ(kernels("input %x: f32[n, 6]\n%y = reshape(%x, [6*n])\noutput %y"), 0);
}

TEST(Fuse, SiblingsThatReadOneInput) {
  EXPECT_EQ(kernels(R"(
    input %x: f32[n, 512]
    %a = reduce(%x, add, [1])
    %b = reduce(%x, max, [1])
    %c = exp(%x)
    output %a
    output %b
    output %c)"),
            1);
}

TEST(Fuse, SiblingsShareNoAxesThatOnlyHappenToBeAsLong) {
  const auto count_shared = [](const std::string& axes) {
    const Program group = parse(R"(input %x: f32[64, 1024, 64]  %a = reduce(%x, add, [1, 2])
      %b = reduce(%x, max, )" + axes +
                                ")  output %a  output %b");
    return fusion::find_shared_axes(fusion::build_compute_dag(group, Target())).size();
  };
  EXPECT_EQ(count_shared("[1, 2]"), 1);
  EXPECT_EQ(count_shared("[0, 1]"), 0);
}

TEST(Fuse, EachReaderSubtractsASmallValueForItself) {
  const auto is_in_memory = [](const std::string& other) {
    const Program fused = fuse(parse("input %x: f32[4096, 1024]  input %m: f32[" + other + R"(]
      %wide = broadcast(%m, [4096, 1024])  %d = sub(%x, %wide)
      %all = reduce(%d, max, [0, 1])  %top = broadcast(%all, [4096, 1024])  %y = div(%d, %top)
      output %y)"),
                               Target());
    const auto is_large = [&](ValueId x) { return fused.type(x).size() == 4096 * 1024; };
    const auto groups_that_write_one = std::ranges::count_if(fused.nodes, [&](const Node& node) {
      return node.as<op::Fusion>() && std::ranges::any_of(node.results, is_large);
    });
    return groups_that_write_one > 1;
  };
  EXPECT_FALSE(is_in_memory("1024"));
  EXPECT_TRUE(is_in_memory("4096, 1024"));
}

std::string centred_by(const std::string& shape) {
  return R"(
    input %x: f32[512, 512]
    %sums = reduce(%x, add, [1])
    %line = reshape(%sums, )" +
         shape + R"()
    %wide = broadcast(%line, [512, 512])
    %y = sub(%x, %wide)
    %z = reduce(%y, max, [1])
    output %z)";
}

TEST(Fuse, AReductionWithItsConsumerOnlyAlongItsOwnRows) {
  EXPECT_EQ(kernels(centred_by("[512, 1]")), 1);
  EXPECT_EQ(kernels(centred_by("[1, 512]")), 2);
}

const char* const kLayer = R"(
    input %x: f32[n, 256]
    %w = constant(f32[256, 256] {1})
    %p = dot(%x, %w)
    %q = tanh(%p)
    )";

TEST(Fuse, AnEpilogueThroughReshapesAndTransposes) {
  EXPECT_EQ(kernels(std::string(kLayer) + R"(
    %heads = reshape(%q, [n, 4, 64])
    %y = transpose(%heads, [1, 0, 2])
    output %y)"),
            1);
}

TEST(Fuse, NotWhereEachTileWouldReadAllTheWeights) {
  EXPECT_EQ(kernels(std::string(kLayer) + "%y = reduce(%q, add, [1])\noutput %y"), 2);
  EXPECT_EQ(kernels(std::string(kLayer) + "%y = dot(%q, %w)\noutput %y"), 2);
}

/// Attention with a mask that takes some computing, and keys that `keys` defines.
std::string attention(const std::string& depth, const std::string& keys) {
  return "input %q: f32[12, 16, " + depth + "]\n" + keys + R"(
    input %bias: f32[16, 16]
    input %v: f32[12, 16, 8]
    %dots = dot(%q, %k, batch_rank=1)
    %mask = log(%bias)
    %masks = broadcast(%mask, [12, 16, 16])
    %scores = add(%dots, %masks)
    %e = exp(%scores)
    %sums = reduce(%e, add, [2])
    %column = reshape(%sums, [12, 16, 1])
    %wide = broadcast(%column, [12, 16, 16])
    %p = div(%e, %wide)
    %y = dot(%p, %v, batch_rank=1)
    output %y)";
}

TEST(Fuse, AttentionStaysWholeAndItsMaskApart) {
  EXPECT_EQ(kernels(attention("512", "input %k: f32[12, 512, 16]")), 2);
  EXPECT_EQ(kernels(attention("512", "%k = constant(f32[12, 512, 16] {1})")), 2);
}

TEST(Fuse, WhatIsTooSmallToShareAmongThreads) {
  const auto centred = [](const std::string& shape) {
    return kernels(fmt::format(R"(input %x: f32{0}
      %sum = reduce(%x, add, [0, 1])  %wide = broadcast(%sum, {0})  %e = exp(%x)
      %y = sub(%e, %wide)  output %y)",
                               shape));
  };
  EXPECT_EQ(centred("[8, 8]"), 1);
  EXPECT_EQ(centred("[800, 800]"), 2);
  EXPECT_EQ(centred("[m, n]"), 2);
}

TEST(Fuse, FewLongRowsOnlyForFewCores) {
  const Program program = parse(R"(input %x: f32[2, 50000]
    %top = reduce(%x, max, [1])  %column = reshape(%top, [2, 1])
    %wide = broadcast(%column, [2, 50000])  %shifted = sub(%x, %wide)  %y = exp(%shifted)
    output %y)");
  Target target;
  EXPECT_EQ(fuse(program, target).nodes.size(), 1);
  target.cores = 8;
  EXPECT_EQ(fuse(program, target).nodes.size(), 2);
}

TEST(Packing, OfWhatVariesTakesAProductThatManyRowsRead) {
  const auto is_packed = [](const std::string& rows, const std::string& right) {
    const Program program = parse("input %a: f32[" + rows + ", 64]  input %b: f32[64, 64]\n" +
                                  "%c = " + right + "  %d = exp(%c)  %y = dot(%a, %d)  output %y");
    return pack_weights(program, Target()).nodes.size() > program.nodes.size();
  };
  EXPECT_TRUE(is_packed("1025", "dot(%b, %b)"));
  EXPECT_FALSE(is_packed("1024", "dot(%b, %b)"));
  EXPECT_FALSE(is_packed("n", "dot(%b, %b)"));
  EXPECT_FALSE(is_packed("1025", "add(%b, %b)"));
}

TEST(Packing, OfWhatIsMaterialisedAnyway) {
  const Program program = pack_weights(parse(R"(input %a: f32[64, 64]  input %b: f32[64, 64]
    %c = exp(%b)  %d = materialize(%c)  %y = dot(%a, %d)  output %y)"),
                                       Target());
  EXPECT_TRUE(std::ranges::any_of(program.nodes,
                                  [](const Node& node) { return node.as<op::Pack>() != nullptr; }));
}

TEST(Fuse, NotAroundAnOpaqueOp) {
  EXPECT_EQ(kernels(R"(
    input %x: f32[n, 8]
    %a = exp(%x)
    %b = sort(%a)
    %c = add(%a, %b)
    output %c)"),
            2);
}

}  // namespace
}  // namespace cinter::passes
