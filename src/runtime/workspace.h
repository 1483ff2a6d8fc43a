#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/watch.h"
#include "runtime/executor.h"
#include "runtime/journal.h"
#include "runtime/plan.h"

namespace cinter {

/// What a run used.
struct Usage {
  int64_t launches = 0;
  int64_t arena_bytes = 0;    ///< Intermediates, and the scratch of all threads.
  int64_t scratch_bytes = 0;  ///< One thread's, or one block's.
};

/// The offset of each slot of the arena, followed by the arena's total size.
[[nodiscard]] std::vector<int64_t> arena_offsets(std::span<const plan::Buffer> buffers,
                                                 const Bindings& bindings);

inline constexpr int64_t kUnknownSize = -1;

/// The output shapes of a run on inputs of these dtypes and shapes, with `kUnknownSize` for a size
/// that depends on data. It throws whatever such a run would throw for its shapes.
[[nodiscard]] std::vector<std::vector<int64_t>> output_shapes(const plan::Procedure& procedure,
                                                              std::span<const Tensor> inputs);

/// The caches whose input already lies in their output, which may have capacity to spare.
struct Resumed {
  std::span<const plan::Cache* const> caches = {};
  Journal* journal = nullptr;  ///< For those that are scattered into, which must lie on the host.
};

/// The state of one run of a procedure. It remembers all that follows from the inputs' shapes, so a
/// run with the same shapes as the last evaluates no size and allocates nothing but its outputs.
/// A workspace that has thrown must not run again.
class Workspace {
 public:
  Workspace(const plan::Procedure& procedure, const Linkage& linkage);

  /// Each of `outputs` that has elements is written in place, and the others are allocated. They
  /// are allocated on the device if any input lies there.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream* stream = nullptr,
           Resumed resumed = {});

  /// The same, in steps. Both spans must stay alive until the run is over.
  void start(std::span<const Tensor> inputs, std::span<Tensor> outputs, Resumed resumed = {});
  /// Runs up to `count` steps, and tells whether any is left. It sets the outputs written so far.
  bool advance(std::size_t count, Stream* stream);

  /// Throws what a run on these dtypes and shapes would throw, as far as that does not depend on
  /// data.
  void validate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  /// Of a run that is under way.
  [[nodiscard]] bool has_written(std::size_t output) const;
  [[nodiscard]] Usage usage() const;
  [[nodiscard]] const Bindings& bindings() const { return bindings_; }

  /// A profiler wraps the executor in its own, so runs that are not profiled pay nothing.
  [[nodiscard]] std::unique_ptr<Executor>& executor() { return executor_; }

 private:
  /// The value of a size, which holds until `bindings_` changes.
  struct Memo {
    int64_t value = 0;
    std::uint64_t epoch = 0;
  };
  using Sizes = std::map<Dim, Memo, DimOrder>;

  struct LaunchState {
    Resolved resolved;
    std::vector<Sizes::iterator> sizes;  ///< Its tasks, work and scratch, and then its own.
  };

  [[nodiscard]] int64_t value_of(Sizes::iterator size);
  void resolve(const plan::Launch& launch, LaunchState& state);
  void release_idle_memory();
  void leave_memory_to_the_capture();
  void bind();
  void bind_cache_capacity();
  void scatter_in_place(const plan::Launch& launch, const plan::Cache& cache);
  /// The bytes of the outputs that the run will allocate, as far as the inputs' shapes tell.
  [[nodiscard]] int64_t expected_output_bytes() const;
  /// What counts against the memory limit so far.
  [[nodiscard]] int64_t held_bytes() const;
  /// Refuses to hold this many more bytes, if that would pass the memory limit.
  void expect_room(int64_t more) const;
  void set(const Symbol& symbol, int64_t size);
  void reserve(plan::BufferId buffer, int64_t bytes, int64_t kept_bytes = 0);
  void grow(Memory& place, int64_t bytes, int64_t kept_bytes);
  void acquire_ports();
  void admit_inputs();
  void deliver_outputs();
  void poison(plan::BufferId buffer);
  [[nodiscard]] Tensor tensor_of(plan::BufferId buffer, const Type& type) const;
  [[nodiscard]] Tensor tensor_at(std::byte* address, DType dtype, std::vector<int64_t> shape) const;
  /// Passes a checkpoint ahead of so many vector instructions, unless little has been done since.
  void pace(int64_t work);
  [[nodiscard]] int64_t bytes_of(plan::BufferId buffer);
  void copy(std::byte* to, std::byte* from, int64_t bytes);
  [[nodiscard]] Scalar read(plan::BufferId buffer, DType dtype) const;
  [[nodiscard]] bool is_true(plan::BufferId buffer) const {
    return read(buffer, DType::kBool).bits() != 0;
  }

  void execute(const plan::Block& block);
  void execute(const plan::Instruction& instruction);
  void execute(const plan::Launch& launch);
  void execute(const plan::HostCall& call);
  void execute(const plan::Copy& move);
  void execute(const plan::Allocate& allocation);
  void execute(const Guard& guard);
  void execute(const plan::BindSize& bind);
  void execute(const plan::SetSizes& settings);
  void execute(const plan::If& choice);
  void execute(const plan::While& loop);

  const plan::Procedure& procedure_;
  const Linkage& linkage_;

  std::vector<Tensor> bound_;  ///< The dtypes and shapes that `bindings_` came from.
  bool is_bound_ = false;      ///< Whether the next run may keep its sizes.
  Bindings bindings_;
  /// The bindings that do not depend on data. Only kept under a memory limit.
  Bindings input_sizes_;
  std::uint64_t epoch_ = 0;  ///< Changes whenever `bindings_` does.
  /// A model repeats its layers, and each step of a decoder has new sizes. So each is evaluated
  /// once.
  Sizes sizes_;
  std::vector<plan::Buffer> distinct_in_arena_;
  std::unordered_map<const plan::Launch*, LaunchState> launches_;
  /// The epoch at which each was last checked.
  std::unordered_map<const Guard*, std::uint64_t> guards_;

  Memory arena_;
  std::vector<Memory> late_;
  std::vector<Memory> outgrown_;  ///< Replaced buffers, which queued device work may still use.
  std::vector<Memory> staged_;    ///< For each input, a staging copy on the device.
  std::vector<std::byte*> addresses_;
  std::vector<Memo> bytes_;
  std::vector<Tensor> heap_;
  std::unique_ptr<Executor> executor_;

  std::span<const Tensor> inputs_;
  std::span<Tensor> outputs_;
  Resumed resumed_;
  std::size_t next_ = 0;  ///< A position in the procedure's body.
  Pacer pacer_;
  Usage usage_;
  int64_t port_bytes_ = 0;  ///< The outputs and the copies of inputs that this run has allocated.
};

}  // namespace cinter
