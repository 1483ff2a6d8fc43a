// What makes a GPU's kernel fast, read off its loops. Values are tested by running them elsewhere.

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "driver/backend.h"
#include "driver/pipeline.h"
#include "ops/ops.h"

namespace cinter {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::Not;
using ::testing::SizeIs;
using Memory = loop::Array::Memory;

/// One access, as the first warp of the first block first makes it.
struct Access {
  std::string array;
  bool writes;
  int64_t width;          ///< In bytes.
  double efficiency = 0;  ///< Of global memory: the share of the fetched sectors that is used.
  int64_t conflicts = 0;  ///< Of shared memory: the most words that one bank must serve.
};

class Reading {
 public:
  explicit Reading(const loop::Function& kernel) { read(kernel.body, 1, false); }

  std::vector<Access> global;
  std::vector<Access> shared;
  /// 'w' and 'r' for stretches that write and read shared memory, and '|' for a barrier.
  std::string order;
  bool has_scratch = false;
  int shuffles = 0;

 private:
  void read(const loop::Block& block, int lanes, bool is_divergent) {
    for (const loop::Stmt& stmt : block) {
      match(
          stmt.form,
          [&](const loop::For& s) {
            if (s.kind == loop::LoopKind::kThread) thread_ = s.index;
            const bool varies = thread_ && depends_on(s.index.extent(), *thread_);
            read(s.body, s.kind == loop::LoopKind::kVector ? s.width : 1, is_divergent || varies);
          },
          [&](const loop::If& s) {
            const bool varies = thread_ && depends_on(s.index, *thread_);
            conditions_.push_back(s.index);
            read(s.then, lanes, is_divergent || varies);
            conditions_.back() = -s.index - 1;
            read(s.otherwise, lanes, is_divergent || varies);
            conditions_.pop_back();
          },
          [&](const loop::Allocate& s) {
            has_scratch |= s.buffer->memory == Memory::kScratch;
            read(s.body, lanes, is_divergent);
          },
          [&](const loop::Store& s) {
            if (s.value.as<loop::Shuffle>()) ++shuffles;
            for (const loop::Load& load : loop::loads_in(s.value))
              note(*load.buffer, load.indices.front(), lanes, false);
            note(*s.buffer, s.index, lanes, true);
          },
          [&](const loop::Barrier&) {
            EXPECT_FALSE(is_divergent) << "only some threads reach a barrier";
            EXPECT_THAT(conditions_, SizeIs(0)) << "a barrier is in a branch";
            order += '|';
          },
          [&](const loop::Bind& s) { read(s.body, lanes, is_divergent); },
          [](const auto&) { ADD_FAILURE() << "an unexpected statement"; });
    }
  }

  void note(const loop::Array& array, const Dim& index, int lanes, bool writes) {
    if (array.memory == Memory::kRegisters) return;
    const int64_t size = size_of(array.type.dtype);
    Access access{array.name, writes, lanes * size};
    std::set<int64_t> bytes;
    for (int64_t t = 0; t < 32; ++t) {
      const auto value = [&](const Symbol& s) { return s == thread_ ? t : s.is_index() ? 0 : 512; };
      if (std::ranges::any_of(conditions_, [&](const Dim& c) { return evaluate(c, value) < 0; }))
        continue;
      for (int64_t i = 0; i < access.width; ++i) bytes.insert(evaluate(index, value) * size + i);
    }
    if (bytes.empty()) return;
    std::set<int64_t> sectors;
    std::map<int64_t, std::set<int64_t>> banks;
    for (const int64_t byte : bytes) {
      sectors.insert(byte / 32);
      banks[byte / 4 % 32].insert(byte / 4);
    }
    access.efficiency =
        static_cast<double>(bytes.size()) / static_cast<double>(32 * sectors.size());
    for (const auto& [bank, words] : banks)
      access.conflicts = std::max<int64_t>(access.conflicts, std::ssize(words));
    (array.memory == Memory::kShared ? shared : global).push_back(access);
    if (array.memory == Memory::kShared && !order.ends_with(writes ? 'w' : 'r'))
      order += writes ? 'w' : 'r';
  }

  std::optional<Symbol> thread_;
  std::vector<Dim> conditions_;
};

void PrintTo(const Access& a, std::ostream* out) {
  *out << fmt::format("{} {}: {} bytes, {} used, {} deep", a.writes ? "write" : "read", a.array,
                      a.width, a.efficiency, a.conflicts);
}

class GpuKernels : public ::testing::Test {
 protected:
  Value input(const std::vector<Builder::Size>& shape, DType dtype = DType::kF32) {
    return b_.input(fmt::format("x{}", b_.program().inputs.size()), dtype, shape);
  }

  std::vector<Reading> kernels_of(Value result) {
    b_.output("y", result);
    const Compilation compiled =
        lower_to_loops(b_.build(), typical_gpu("cuda").value(), {.skip = {"call-library"}});
    std::vector<Reading> readings;
    for (const loop::Function& kernel : compiled.lowered.functions()) {
      readings.emplace_back(kernel);
      EXPECT_FALSE(readings.back().has_scratch) << to_string(kernel);
    }
    return readings;
  }

  Reading kernel_of(Value result) {
    const std::vector<Reading> all = kernels_of(result);
    EXPECT_THAT(all, SizeIs(1));
    return all.at(0);
  }

 private:
  Builder b_;
};

auto is_coalesced() { return Field(&Access::efficiency, 1.0); }
auto is_wide() { return AllOf(is_coalesced(), Field(&Access::width, 16)); }

TEST_F(GpuKernels, ElementwiseOpsMoveSixteenBytesAndNeverWait) {
  const Reading kernel = kernel_of(ops::tanh(input({"rows", 768}) + input({768})));
  EXPECT_THAT(kernel.global, AllOf(SizeIs(3), Each(is_wide())));
  EXPECT_EQ(kernel.order, "");
}

TEST_F(GpuKernels, SoDoHalves) {
  const Value x = input({512, 768}, DType::kF16);
  EXPECT_THAT(kernel_of(x * x).global, AllOf(SizeIs(2), Each(is_wide())));
}

TEST_F(GpuKernels, ARowIsReadOnceAndKeptInRegisters) {
  const Value x = input({2048, 768});
  const Reading kernel = kernel_of(x * ops::rsqrt(ops::mean(x * x, {-1}, ops::kKeepDims) + 1e-6));
  EXPECT_THAT(kernel.global, AllOf(Each(is_wide()), ElementsAre(Field(&Access::writes, false),
                                                                Field(&Access::writes, true))));
  // Within a warp the sum takes shuffles. The warps' sums, the total and its root are then shared.
  EXPECT_EQ(kernel.shuffles, 5);
  EXPECT_EQ(kernel.order, "w|rw|rw|r");
}

TEST_F(GpuKernels, ColumnsAreSummedInTwoStages) {
  const std::vector<Reading> kernels = kernels_of(ops::sum(input({4096, 1024}), {0}));
  ASSERT_THAT(kernels, SizeIs(2));
  for (const Reading& kernel : kernels) EXPECT_THAT(kernel.global, Each(is_coalesced()));
}

TEST_F(GpuKernels, SoIsAWholeTensor) {
  const std::vector<Reading> kernels = kernels_of(ops::sum(input({4096, 1024}), {0, 1}));
  ASSERT_THAT(kernels, SizeIs(2));
  EXPECT_THAT(kernels[0].global.at(0), is_wide());
}

TEST_F(GpuKernels, ATransposeGoesThroughPaddedSharedMemory) {
  const Reading kernel =
      kernel_of(ops::transpose(input({2048, 1024}), {1, 0}) + input({1024, 2048}));
  EXPECT_THAT(kernel.global, AllOf(SizeIs(3), Each(is_coalesced())));
  EXPECT_THAT(kernel.shared, Each(Field(&Access::conflicts, 1)));
  // The first barrier is for a block that goes on to another task.
  EXPECT_EQ(kernel.order, "|w|r");
}

TEST_F(GpuKernels, AProductStagesItsOperandsAndTakesItsEpilogue) {
  const Reading kernel =
      kernel_of(ops::relu(ops::matmul(input({1024, 512}), input({512, 1024})) + input({1024})));
  EXPECT_THAT(kernel.global, AllOf(SizeIs(4), Each(is_wide())));
  EXPECT_EQ(kernel.order, "|w|r");
}

TEST_F(GpuKernels, AttentionKeepsItsScoresOnTheChip) {
  const Value q = input({12, 256, 64});
  const Value scores = ops::matmul(q, ops::transpose(input({12, 256, 64}), {0, 2, 1}));
  const Reading kernel = kernel_of(ops::matmul(ops::softmax(scores, {-1}), input({12, 256, 64})));
  EXPECT_THAT(kernel.global, AllOf(SizeIs(4), Each(is_wide())));
  EXPECT_THAT(kernel.order, Not(::testing::HasSubstr("||")));
  EXPECT_THAT(kernel.order, Contains('|'));
}

TEST_F(GpuKernels, SoItDoesAtAnyLength) {
  const Dim n = Symbol("n");
  const Value scores = ops::matmul(input({6, n, 64}), ops::transpose(input({6, n, 64}), {0, 2, 1}));
  // Two kernels for a few rows, and one for many. None has scratch.
  const std::vector<Reading> kernels =
      kernels_of(ops::matmul(ops::softmax(scores, {-1}), input({6, n, 64})));
  ASSERT_THAT(kernels, SizeIs(3));
  EXPECT_THAT(kernels[2].global, AllOf(SizeIs(4), Each(is_wide())));
  EXPECT_GT(kernels[2].shuffles, 0);
}

TEST(GpuScratch, HoldsOnlyABlocksOwnRows) {
  const Symbol n("n");
  Builder b;
  const Value x = b.input("x", DType::kF32, {4, Dim(n), 64});
  const Value scores = ops::matmul(x, ops::transpose(x, {0, 2, 1}));
  b.output("y", ops::matmul(scores / ops::sum(scores, {-1}, ops::kKeepDims), x));
  for (const loop::Function& kernel :
       lower_to_loops(b.build(), typical_gpu("cuda").value(), {}).lowered.functions())
    EXPECT_LE(evaluate(scratch_bytes(kernel.body), {{kernel.sizes.at(0), 4100}}),
              3 * 32 * 4100 * 4);
}

TEST_F(GpuKernels, NoBarrierIsInABranchWhereTheRowsAreUnknown) {
  Value x = ops::matmul(input({Dim(Symbol("rows")), 48}), input({48, 48}));
  x = ops::layer_norm(x, {-1}, input({48}), input({48}), 1e-5);
  EXPECT_GT(std::ranges::count(kernel_of(x).order, '|'), 4);
}

}  // namespace
}  // namespace cinter
