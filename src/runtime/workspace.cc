#include "runtime/workspace.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/mapping.h"
#include "base/memory.h"
#include "base/memory_budget.h"
#include "base/tensor.h"
#include "base/watch.h"

namespace cinter {
namespace {

using Home = plan::Buffer::Home;

bool same_type(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape();
}

}  // namespace

std::vector<int64_t> arena_offsets(std::span<const plan::Buffer> buffers,
                                   const Bindings& bindings) {
  std::vector<int64_t> offsets(1);
  for (const auto& [type, home, place] : buffers) {
    if (home != Home::kArena) continue;
    if (place + 2 > std::ssize(offsets)) offsets.resize(place + 2);
    // A branch that is not taken may have sizes that its own guards would refuse.
    std::vector<int64_t> shape = evaluate(type.shape, bindings);
    for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
    const int64_t bytes = in_whole_lines(checked_bytes(type.dtype, shape));
    offsets[place + 1] = std::max(offsets[place + 1], bytes);
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

std::vector<std::vector<int64_t>> output_shapes(const plan::Procedure& procedure,
                                                std::span<const Tensor> inputs) {
  Bindings sizes = bind_inputs(procedure.inputs, inputs);
  for (const plan::Cache& cache : procedure.caches) sizes[cache.spare] = 0;
  for (const plan::Instruction& instruction : procedure.body) {
    const auto* guard = std::get_if<Guard>(&instruction.form);
    if (guard && is_decided(*guard, sizes)) enforce(*guard, sizes, procedure.inputs);
  }
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& output : procedure.outputs) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    for (const Dim& size : output.type.shape)
      shape.push_back(is_decided(size, sizes) ? evaluate(size, sizes) : kUnknownSize);
  }
  return shapes;
}

Workspace::Workspace(const plan::Procedure& procedure, const Linkage& linkage)
    : procedure_(procedure),
      linkage_(linkage),
      staged_(linkage.device ? procedure.inputs.size() : 0),
      addresses_(procedure.buffers.size()),
      bytes_(procedure.buffers.size()),
      heap_(procedure.buffers.size()),
      executor_(linkage.device ? make_device_executor(linkage) : make_host_executor(linkage)) {
  std::map<int, std::vector<const Type*>> types_in_slots;
  for (std::size_t id = 0; id < addresses_.size(); ++id) {
    const plan::Buffer& buffer = procedure.buffers[id];
    if (buffer.home == Home::kConstant) addresses_[id] = linkage.constants[buffer.index].data();
    if (buffer.home == Home::kPrepared) addresses_[id] = linkage.prepared[buffer.index].data();
    if (buffer.home == Home::kLate && buffer.index >= std::ssize(late_))
      late_.resize(buffer.index + 1);
    if (buffer.home != Home::kArena) continue;
    std::vector<const Type*>& known = types_in_slots[buffer.index];
    if (std::ranges::any_of(known, [&](const Type* type) { return *type == buffer.type; }))
      continue;
    known.push_back(&buffer.type);
    distinct_in_arena_.push_back(buffer);
  }
}

void Workspace::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream* stream,
                    Resumed resumed) {
  start(inputs, outputs, resumed);
  advance(SIZE_MAX, stream);
}

void Workspace::start(std::span<const Tensor> inputs, std::span<Tensor> outputs, Resumed resumed) {
  inputs_ = inputs;
  outputs_ = outputs;
  resumed_ = resumed;
  // A run that was left unfinished may still hold its outputs.
  for (const plan::BufferId id : procedure_.output_buffers) heap_[id] = {};
  next_ = 0;
  usage_.launches = 0;
  port_bytes_ = linkage_.memory_limit > 0 ? MemoryBudget::balance() : 0;
  release_idle_memory();
  if (!resumed.caches.empty() || !is_bound_ || !std::ranges::equal(inputs, bound_, same_type))
    bind();
  // Sizes that depend on data must be bound again in each run.
  is_bound_ = resumed.caches.empty() && late_.empty();
  if (linkage_.memory_limit > 0) expect_room(expected_output_bytes());
}

bool Workspace::advance(std::size_t count, Stream* stream) {
  const StandardFloatMode mode;
  const plan::Block& body = procedure_.body;
  checkpoint();
  executor_->begin(stream);
  if (linkage_.device) acquire_ports();
  if (next_ == 0) admit_inputs();
  for (; next_ < body.size() && count > 0; ++next_) {
    execute(body[next_]);
    if (is_step(body[next_])) --count;
  }
  const bool is_over = std::none_of(body.begin() + next_, body.end(), plan::is_step);
  for (; is_over && next_ < body.size(); ++next_) execute(body[next_]);
  for (const Tensor& table : linkage_.mapped) expect_unchanged(table);
  deliver_outputs();
  executor_->end(/*wait=*/!is_over);
  outgrown_.clear();
  if (executor_->is_captured()) leave_memory_to_the_capture();
  for (const plan::BufferId id : procedure_.output_buffers) {
    if (is_over) heap_[id] = {};
  }
  return !is_over;
}

void Workspace::leave_memory_to_the_capture() {
  CapturedMemory& captured = *linkage_.captured;
  captured.keep(std::exchange(arena_, {}).block);
  for (auto* places : {&late_, &staged_}) {
    for (Memory& place : *places) captured.keep(std::exchange(place, {}).block);
  }
  for (const plan::BufferId id : procedure_.output_buffers)
    captured.keep(std::make_shared<Tensor>(heap_[id]));
  is_bound_ = false;
}

void Workspace::validate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const std::vector<std::vector<int64_t>> shapes = output_shapes(procedure_, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, type] = procedure_.outputs[i];
    if (outputs[i].data() != nullptr && std::ranges::count(shapes[i], kUnknownSize) == 0)
      expect_output_buffer(name, type.dtype, shapes[i], outputs[i]);
  }
}

int64_t Workspace::expected_output_bytes() const {
  int64_t bytes = 0;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Type& type = procedure_.outputs[i].type;
    const auto is_known = [&](const Dim& size) { return is_decided(size, input_sizes_); };
    if (outputs_[i].data() == nullptr && std::ranges::all_of(type.shape, is_known))
      bytes += checked_bytes(type.dtype, evaluate(type.shape, input_sizes_));
  }
  return bytes;
}

int64_t Workspace::held_bytes() const {
  int64_t bytes = usage().arena_bytes + port_bytes_;
  for (const Memory& old : outgrown_) bytes += old.used;
  return bytes;
}

void Workspace::expect_room(int64_t more) const {
  if (linkage_.memory_limit > 0) expect_within_limit(held_bytes() + more, linkage_.memory_limit);
}

bool Workspace::has_written(std::size_t output) const {
  const plan::BufferId id = procedure_.output_buffers[output];
  const auto writes_more = [&](const plan::Instruction& instruction) {
    const auto* launch = std::get_if<plan::Launch>(&instruction.form);
    return launch && std::ranges::count(launch->continued, id) > 0;
  };
  return heap_[id].data() != nullptr &&
         std::none_of(procedure_.body.begin() + next_, procedure_.body.end(), writes_more);
}

Usage Workspace::usage() const {
  int64_t bytes = arena_.used + executor_->scratch.used;
  for (const Memory& place : late_) bytes += place.used;
  return {usage_.launches, bytes, usage_.scratch_bytes};
}

void Workspace::release_idle_memory() {
  linkage_.recycler->age();
  bool has_freed = false;
  for (Memory* memory : {&arena_, &executor_->scratch}) has_freed |= memory->age();
  for (Memory& place : late_) has_freed |= place.age();
  for (Memory& copy : staged_) has_freed |= copy.age();
  if (has_freed) is_bound_ = false;
}

void Workspace::bind() {
  is_bound_ = false;
  bindings_ = bind_inputs(procedure_.inputs, inputs_);
  bind_cache_capacity();
  if (linkage_.memory_limit > 0) input_sizes_ = bindings_;
  ++epoch_;
  // Sizes only make sense once the guards at the start hold.
  for (const plan::Instruction& instruction : procedure_.body) {
    const auto* guard = std::get_if<Guard>(&instruction.form);
    if (guard == nullptr) break;
    execute(*guard);
  }
  const std::vector<int64_t> offsets = arena_offsets(distinct_in_arena_, bindings_);
  arena_.used = executor_->scratch.used = usage_.scratch_bytes = 0;
  for (Memory& place : late_) place.used = 0;
  if (linkage_.memory_limit > 0) expect_room(offsets.back() + expected_output_bytes());
  std::byte* arena = arena_.resize(offsets.back(), linkage_.device.get());
  for (std::size_t id = 0; id < addresses_.size(); ++id) {
    const plan::Buffer& buffer = procedure_.buffers[id];
    if (buffer.home == Home::kArena) addresses_[id] = arena + offsets[buffer.index];
  }
  bound_.clear();
  for (const Tensor& input : inputs_)
    bound_.push_back(Tensor::view(input.dtype(), input.shape(), nullptr));
}

void Workspace::bind_cache_capacity() {
  for (const plan::Cache& cache : procedure_.caches)
    bindings_[cache.held] = bindings_[cache.spare] = 0;
  for (const plan::Cache* cache : resumed_.caches) {
    const Dim& needed = procedure_.outputs[cache->output].type.shape[cache->axis];
    bindings_[cache->spare] =
        outputs_[cache->output].shape()[cache->axis] - evaluate(needed, bindings_);
    bindings_[cache->held] = inputs_[cache->input].shape()[cache->axis];
  }
}

void Workspace::set(const Symbol& symbol, int64_t size) {
  if (const auto [lo, hi] = symbol.range(); size < lo || size > hi) {
    fail("the size '{}' is {}, but must be from {} to {}", symbol.name(), size, lo, hi);
  }
  const auto [entry, added] = bindings_.try_emplace(symbol, size);
  if (added || std::exchange(entry->second, size) != size) ++epoch_;
}

void Workspace::reserve(plan::BufferId buffer, int64_t bytes, int64_t kept_bytes) {
  Memory& place = late_[procedure_.buffers[buffer].index];
  const int64_t used = std::max(bytes, place.used);
  expect_room(used - place.used);
  if (bytes > place.capacity) grow(place, bytes, kept_bytes);
  addresses_[buffer] = place.resize(used, linkage_.device.get());
}

void Workspace::grow(Memory& place, int64_t bytes, int64_t kept_bytes) {
  // Grow geometrically, so that a buffer that grows a little in each loop iteration seldom moves.
  const int64_t capacity = std::max(bytes, place.capacity + place.capacity / 2);
  const Memory old = std::exchange(place, {});
  auto* const from = static_cast<std::byte*>(old.block.get());
  if (linkage_.device) {
    outgrown_.push_back(old);
    expect_room(bytes);
    return copy(place.resize(capacity, linkage_.device.get()), from, kept_bytes);
  }
  // The old pages go as the new ones are touched, so the contents are never resident twice.
  constexpr int64_t kPiece = 2 << 20;
  std::byte* const to = place.resize(capacity, nullptr);
  for (int64_t start = 0; start < old.capacity; start += kPiece) {
    checkpoint();
    if (start < kept_bytes) copy(to + start, from + start, std::min(kPiece, kept_bytes - start));
    release_pages(from + start, std::min(kPiece, old.capacity - start));
  }
}

void Workspace::acquire_ports() {
  using enum Hazards::Access;
  for (const Tensor& input : inputs_) executor_->acquire(input, kRead);
  for (const Tensor& output : outputs_) executor_->acquire(output, kWrite);
  for (const plan::BufferId id : procedure_.output_buffers) executor_->acquire(heap_[id], kWrite);
}

void Workspace::admit_inputs() {
  for (std::size_t id = 0; id < addresses_.size(); ++id) {
    const auto& [type, home, index] = procedure_.buffers[id];
    if (home != Home::kInput) continue;
    const Tensor& input = inputs_[index];
    addresses_[id] = input.data();
    if (!linkage_.device) continue;
    staged_[index].used = 0;
    if (executor_->can_reach(input)) continue;
    expect_room(input.bytes());
    port_bytes_ += input.bytes();
    addresses_[id] = staged_[index].resize(input.bytes(), linkage_.device.get());
    executor_->copy(tensor_of(static_cast<plan::BufferId>(id), type), input);
  }
}

void Workspace::deliver_outputs() {
  const bool to_host = linkage_.device && std::ranges::none_of(inputs_, [](const Tensor& input) {
                         return input.device() != nullptr;
                       });
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& made = heap_[procedure_.output_buffers[i]];
    Tensor& output = outputs_[i];
    if (made.data() == nullptr || made.data() == output.data()) continue;
    if (output.data() == nullptr) output = to_host ? Tensor(made.dtype(), made.shape()) : made;
    if (made.data() != output.data()) executor_->copy(output, made);
  }
}

Tensor Workspace::tensor_of(plan::BufferId buffer, const Type& type) const {
  return tensor_at(addresses_[buffer], type.dtype, evaluate(type.shape, bindings_));
}

Tensor Workspace::tensor_at(std::byte* address, DType dtype, std::vector<int64_t> shape) const {
  return {dtype, std::move(shape), {std::shared_ptr<void>(), address}, linkage_.device};
}

void Workspace::pace(int64_t work) {
  // A checkpoint reads the clock, which takes longer than a small kernel does.
  constexpr int64_t kLeastWork = 256;
  pacer_.advance(linkage_.device ? Pacer::kSteps : std::max(work, kLeastWork));
}

int64_t Workspace::bytes_of(plan::BufferId buffer) {
  if (bytes_[buffer].epoch != epoch_)
    bytes_[buffer] = {tensor_of(buffer, procedure_.buffers[buffer].type).bytes(), epoch_};
  return bytes_[buffer].value;
}

void Workspace::copy(std::byte* to, std::byte* from, int64_t bytes) {
  // A loop's state is often so small that making tensors of it would take longer than its kernels.
  constexpr int64_t kSmall = 4096;
  if (!linkage_.device && bytes <= kSmall) {
    std::copy_n(from, bytes, to);
  } else {
    pace(bytes);
    executor_->copy(tensor_at(to, DType::kU8, {bytes}), tensor_at(from, DType::kU8, {bytes}));
  }
}

Scalar Workspace::read(plan::BufferId buffer, DType dtype) const {
  if (!linkage_.device) return Scalar::load(dtype, addresses_[buffer]);
  int64_t bits = 0;
  executor_->copy(Tensor::view(dtype, {}, &bits), tensor_of(buffer, {dtype, {}}));
  return Scalar::load(dtype, &bits);
}

void Workspace::poison(plan::BufferId buffer) {
  const Tensor target = tensor_of(buffer, procedure_.buffers[buffer].type);
  const Tensor junk(target.dtype(), target.shape());
  // Every float is then NaN.
  std::fill_n(junk.data(), junk.bytes(), std::byte{0xff});
  executor_->copy(target, junk);
}

void Workspace::execute(const plan::Block& block) {
  for (const plan::Instruction& instruction : block) execute(instruction);
}

void Workspace::execute(const plan::Instruction& instruction) {
  std::visit([this](const auto& form) { execute(form); }, instruction.form);
}

int64_t Workspace::value_of(Sizes::iterator size) {
  if (size->second.epoch != epoch_) size->second = {evaluate(size->first, bindings_), epoch_};
  return size->second.value;
}

void Workspace::resolve(const plan::Launch& launch, LaunchState& state) {
  auto& [resolved, sizes] = state;
  if (sizes.empty()) {
    for (const Dim* size : {&launch.tasks, &launch.work, &launch.scratch_bytes})
      sizes.push_back(sizes_.try_emplace(*size).first);
    for (const Dim& size : launch.sizes) sizes.push_back(sizes_.try_emplace(size).first);
  }
  resolved.tasks = value_of(sizes[0]);
  resolved.work = value_of(sizes[1]);
  resolved.scratch_bytes = in_whole_lines(value_of(sizes[2]));
  resolved.arguments.resize(launch.buffers.size());
  for (const auto size : std::span(sizes).subspan(3)) resolved.arguments.push_back(value_of(size));
  resolved.epoch = epoch_;
  usage_.scratch_bytes = std::max(usage_.scratch_bytes, resolved.scratch_bytes);
  const int64_t scratch = resolved.scratch_bytes * executor_->workers(resolved);
  expect_room(std::max<int64_t>(scratch - executor_->scratch.used, 0));
}

void Workspace::scatter_in_place(const plan::Launch& launch, const plan::Cache& cache) {
  // A scatter has two launches. The one that begins its result only copies the cache, and is
  // skipped.
  if (launch.continued.empty()) return;
  // The buffers are the cache, the updates, the indices and the result.
  std::vector<const std::byte*> indices;
  for (std::size_t i = 2; i + 1 < launch.buffers.size(); ++i)
    indices.push_back(addresses_[launch.buffers[i]]);
  const int64_t count = evaluate(procedure_.buffers[launch.buffers[2]].type.size(), bindings_);
  const auto bad = resumed_.journal->scatter(outputs_[cache.output], cache.axis,
                                             addresses_[launch.buffers[1]], indices, count);
  if (bad) report_fault(launch, 0, bad->index, bad->extent);
}

void Workspace::execute(const plan::Launch& launch) {
  if (launch.cache >= 0 &&
      std::ranges::count(resumed_.caches, &procedure_.caches[launch.cache]) > 0)
    return scatter_in_place(launch, procedure_.caches[launch.cache]);
  LaunchState& state = launches_[&launch];
  Resolved& resolved = state.resolved;
  if (resolved.epoch != epoch_) resolve(launch, state);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    resolved.arguments[i] = reinterpret_cast<int64_t>(addresses_[launch.buffers[i]]);
  }
  if (linkage_.poisons) {
    for (const plan::BufferId id : std::span(launch.buffers).last(launch.results)) {
      if (std::ranges::count(launch.continued, id) == 0) poison(id);
    }
  }
  if (resolved.tasks > 0) ++usage_.launches;
  pace(resolved.work);
  executor_->launch(launch, resolved);
}

void Workspace::execute(const plan::HostCall& call) {
  checkpoint();
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
  for (const auto& [buffer, type] : call.operands)
    operands.push_back(aligned(tensor_of(buffer, type)));
  for (const auto& [buffer, type] : call.results) results.push_back(tensor_of(buffer, type));
  const MemoryBudget budget(linkage_.memory_limit, held_bytes());
  executor_->call(call, operands, results);
}

void Workspace::execute(const plan::Copy& move) {
  copy(addresses_[move.to], addresses_[move.from], bytes_of(move.to));
}

void Workspace::execute(const plan::Allocate& allocation) {
  const plan::BufferId id = allocation.buffer;
  if (const auto& [type, home, place] = procedure_.buffers[id]; home == Home::kLate)
    return reserve(id, checked_bytes(type.dtype, evaluate(type.shape, bindings_)));
  const std::size_t output =
      std::ranges::find(procedure_.output_buffers, id) - procedure_.output_buffers.begin();
  const auto& [name, type] = procedure_.outputs[output];
  std::vector<int64_t> shape = evaluate(type.shape, bindings_);
  const bool is_given = outputs_[output].data() != nullptr;
  if (is_given) expect_output_buffer(name, type.dtype, shape, outputs_[output]);
  if (is_given && executor_->can_reach(outputs_[output])) {
    heap_[id] = outputs_[output];
  } else {
    const int64_t bytes = checked_bytes(type.dtype, shape);
    expect_room(bytes);
    port_bytes_ += bytes;
    heap_[id] =
        Tensor(type.dtype, std::move(shape), linkage_.recycler->allocate(bytes), linkage_.device);
    executor_->acquire(heap_[id], Hazards::Access::kWrite);
  }
  addresses_[id] = heap_[id].data();
}

void Workspace::execute(const Guard& guard) {
  std::uint64_t& held = guards_[&guard];
  if (held != epoch_) enforce(guard, bindings_, procedure_.inputs);
  held = epoch_;
}

void Workspace::execute(const plan::BindSize& bind) {
  set(bind.symbol, read(bind.buffer, DType::kI64).to_int());
}

void Workspace::execute(const plan::SetSizes& settings) {
  const std::vector<int64_t> sizes = evaluate(settings.sizes, bindings_);
  for (std::size_t i = 0; i < sizes.size(); ++i) set(settings.symbols[i], sizes[i]);
}

void Workspace::execute(const plan::If& choice) {
  execute(is_true(choice.condition) ? choice.then : choice.otherwise);
}

void Workspace::execute(const plan::While& loop) {
  int64_t iterations = 0;
  for (; is_true(loop.condition); ++iterations) {
    pace(0);
    // Reading the condition has made the device finish all its work.
    outgrown_.clear();
    execute(loop.body);
    for (const plan::Stack& stack : loop.stacks) {
      const int64_t row = bytes_of(stack.row);
      reserve(stack.rows, (iterations + 1) * row, iterations * row);
      copy(addresses_[stack.rows] + iterations * row, addresses_[stack.row], row);
    }
  }
  for (const plan::Stack& stack : loop.stacks) set(stack.iterations, iterations);
}

}  // namespace cinter
