// No sanitizer sees inside a generated kernel, so here each stray access meets a forbidden page.

#include <map>

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "cinter/ops.h"
#include "driver/differential.h"

namespace cinter {
namespace {

enum class Side : std::uint8_t { kStart, kEnd };

/// One side of it touches a page that can't be read or written.
std::shared_ptr<void> guarded(int64_t bytes, Side side) {
  const int64_t page = getpagesize();
  const int64_t inner = (bytes + page - 1) / page * page;
  auto* start = static_cast<std::byte*>(
      mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, inner, PROT_READ | PROT_WRITE);
  return {start + page + (side == Side::kEnd ? inner - bytes : 0),
          [=](void* /*data*/) { munmap(start, inner + 2 * page); }};
}

/// Moves each buffer of a launch, and its scratch, to a guarded place.
class GuardingExecutor : public Executor {
 public:
  GuardingExecutor(Workspace& workspace, const plan::Procedure& procedure, Side side)
      : inner_(std::move(workspace.executor())),
        workspace_(workspace),
        procedure_(procedure),
        side_(side) {}

  void begin(Stream* stream) override { inner_->begin(stream); }
  void end(bool wait) override { inner_->end(wait); }
  [[nodiscard]] int64_t workers(const Resolved& /*resolved*/) const override { return 1; }
  [[nodiscard]] bool can_reach(const Tensor& /*tensor*/) const override { return true; }
  void copy(const Tensor& to, const Tensor& from) override { inner_->copy(to, from); }
  void call(const plan::HostCall& call, std::span<const Tensor> operands,
            std::span<const Tensor> results) override {
    inner_->call(call, operands, results);
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    Resolved moved = resolved;
    // Two arguments may be views of one buffer.
    std::map<plan::BufferId, std::pair<Tensor, Tensor>> copies;
    for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
      const int64_t bytes =
          evaluate(procedure_.buffers[launch.buffers[i]].type.bytes(), workspace_.bindings());
      auto& [own, copy] = copies[launch.buffers[i]];
      own = Tensor::view(DType::kU8, {bytes}, std::bit_cast<void*>(resolved.arguments[i]));
      if (copy.data() == nullptr) copy = Tensor(DType::kU8, {bytes}, guarded(bytes, side_));
      inner_->copy(copy, own);
      moved.arguments[i] = std::bit_cast<int64_t>(copy.data());
    }
    inner_->scratch = {guarded(resolved.scratch_bytes, side_), resolved.scratch_bytes};
    inner_->launch(launch, moved);
    for (const auto& [id, pair] : copies) {
      const auto& [own, copy] = pair;
      if (own != copy) inner_->copy(own, copy);
    }
  }

 private:
  std::unique_ptr<Executor> inner_;
  const Workspace& workspace_;
  const plan::Procedure& procedure_;
  Side side_;
};

void expect_no_stray_access(const Runner& runner, const std::vector<Tensor>& inputs) {
  const Executable& executable = runner.executable();
  for (const Side side : {Side::kStart, Side::kEnd}) {
    const std::unique_ptr<Workspace> workspace = executable.new_workspace();
    workspace->executor() =
        std::make_unique<GuardingExecutor>(*workspace, executable.plan().main, side);
    std::vector<Tensor> outputs(runner.outputs().size());
    workspace->run(inputs, outputs);
    EXPECT_TRUE(outputs == executable.run(inputs));
  }
}

TEST(GuardPages, AreNotTouchedByRandomPrograms) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    testing::RandomProgram random(seed);
    const auto runner = make_runner(random.program(), {.threads = 1});
    for (int run = 0; run < 2; ++run) expect_no_stray_access(*runner, random.inputs());
  }
}

Tensor ramp(std::vector<int64_t> shape) {
  Tensor tensor(DType::kF32, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.elements<float>()[i] = i % 11 / 8.0F - 0.6F;
  return tensor;
}

/// Winograd, a depthwise and a strided convolution, packed weights and attention.
Program layers() {
  using namespace ops;
  Builder builder;
  const auto weights = [&](std::vector<int64_t> shape) {
    return builder.constant(ramp(std::move(shape)));
  };
  Value x = builder.input("x", DType::kF32, {"n", 67, 19, 21});
  const op::Window same = {.size = 3, .low = 1, .high = 1};
  const op::Window strided = {.size = 3, .stride = 2};
  x = relu(conv(x, weights({70, 67, 3, 3}), weights({70}), {same, same}));
  x = relu(conv(x, weights({70, 1, 3, 3}), {}, {same, same}, 70));
  x = conv(x, weights({13, 70, 3, 3}), {}, {strided, strided});
  x = reshape_inferring(x, {-1, x.shape().back()});
  const Value q = matmul(x, weights({x.shape().back().value(), 37}));
  builder.output("y", matmul(softmax(matmul(q, transpose(q, {1, 0})), {-1}), q));
  return std::move(builder).build();
}

TEST(GuardPages, AreNotTouchedByLayersOfOddSizes) {
  for (const char* precision : {"f32", "f16", "i16", "i8"}) {
    const auto runner = make_runner(layers(), {.threads = 1, .precision = precision});
    for (const int64_t batch : {1, 3}) expect_no_stray_access(*runner, {ramp({batch, 67, 19, 21})});
  }
}

TEST(GuardPages, AreNotTouchedByCopiesOfSeveralPanels) {
  using namespace ops;
  Builder builder;
  const Value x = builder.input("x", DType::kF32, {16, 139, 21});
  const Value wide = builder.input("wide", DType::kF32, {21, 4099});
  builder.output("y", matmul(softmax(matmul(x, move_axis(x, -1, -2)), {-1}), x));
  builder.output("z", matmul(builder.constant(ramp({7, 21})), wide));
  const auto runner = make_runner(std::move(builder).build(), {.threads = 1});
  expect_no_stray_access(*runner, {ramp({16, 139, 21}), ramp({21, 4099})});
}

TEST(GuardPages, DoStopAStrayAccess) {
  const auto read = [](Side side, int offset) {
    const std::shared_ptr<void> buffer = guarded(10, side);
    const char value = static_cast<volatile char*>(buffer.get())[offset];
    return value;
  };
  EXPECT_EQ(read(Side::kEnd, 9), 0);
  EXPECT_DEATH(read(Side::kEnd, 10), "");
  EXPECT_DEATH(read(Side::kStart, -1), "");
}

}  // namespace
}  // namespace cinter
