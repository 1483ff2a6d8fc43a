#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/signature.h"
#include "base/type.h"
#include "cinter/tensor.h"

/// The compiler's output, and all that the runtime needs: buffers, and a list of instructions that
/// launch kernels, call host functions, check guards and branch. It is plain data.
namespace cinter::plan {

/// A position in `Procedure::buffers`.
using BufferId = int;

struct Buffer {
  enum class Home : std::uint8_t {
    kInput,     ///< The caller's tensor number `index`.
    kConstant,  ///< `Plan::constants[index]`.
    kPrepared,  ///< Output number `index` of `Plan::prepare`.
    kArena,     ///< Slot `index` of the arena, shared by buffers that are never live at once.
    kLate,      ///< A slot too, but its size depends on data, so it grows at an `Allocate`.
    kHeap,      ///< An output, which an `Allocate` makes.
  };

  Type type;
  Home home = Home::kArena;
  int index = 0;
};

struct Instruction;
using Block = std::vector<Instruction>;

struct Launch {
  int kernel = 0;  ///< A position in `Plan::kernels`.
  std::vector<BufferId> buffers;
  int results = 0;  ///< For a group, how many of the last buffers are outputs. The rest are inputs.
  std::vector<BufferId> continued;  ///< Outputs of which another part is already written.
  std::vector<Dim> sizes;
  Dim tasks;
  int threads = 0;    ///< In a GPU's block, which runs one task at a time.
  Dim scratch_bytes;  ///< For each thread of a CPU, or each block of a GPU.
  Dim work;  ///< A rough total of vector instructions. It decides whether threads are worth using.
  std::vector<std::string> fault_sites;  ///< The node to blame for each site.
  std::vector<std::string> sources;      ///< The nodes that its ops come from.
  int group = -1;                        ///< The id of the group that it runs, if any.
  int cache = -1;  ///< The one in `Procedure::caches` that it scatters into, if any.
};

/// A buffer under a shape of the same size.
struct View {
  BufferId buffer = 0;
  Type type;
};

struct HostCall {
  std::string name;
  std::vector<View> operands;
  std::vector<View> results;
  std::string source;
  std::string message = {};  ///< Of an assertion.
  bool only_warning = false;
  int group = -1;  ///< As for a launch.
};

struct Copy {
  BufferId from = 0;
  BufferId to = 0;
};

struct Allocate {
  BufferId buffer = 0;
};

/// Reads the symbol's value from one i64.
struct BindSize {
  Symbol symbol{"size"};
  BufferId buffer = 0;
};

/// Evaluates all the sizes, and then gives them to the symbols.
struct SetSizes {
  std::vector<Symbol> symbols;
  std::vector<Dim> sizes;
};

struct If {
  BufferId condition = 0;
  Block then;
  Block otherwise;
};

/// A scan output. Each iteration appends `row` to `rows`. After the loop, `iterations` is their
/// count.
struct Stack {
  BufferId row = 0;
  BufferId rows = 0;
  Symbol iterations{"turns"};
};

/// The body updates the condition.
struct While {
  BufferId condition = 0;
  Block body;
  std::vector<Stack> stacks;
};

struct Instruction {
  std::variant<Launch, HostCall, Copy, Allocate, Guard, BindSize, SetSizes, If, While> form;
};

/// Whether it does real work, as opposed to allocating, checking a guard or binding sizes.
[[nodiscard]] inline bool is_step(const Instruction& instruction) {
  const auto& form = instruction.form;
  return !std::holds_alternative<Allocate>(form) && !std::holds_alternative<Guard>(form) &&
         !std::holds_alternative<BindSize>(form) && !std::holds_alternative<SetSizes>(form);
}

/// A KV cache: an output that is an input with more appended along `axis`, or scattered into it
/// from that axis on. A run may resume it, in a buffer that holds the input already. If it is
/// appended to, that buffer's capacity may exceed what the output needs.
struct Cache {
  int input = 0;
  int output = 0;
  int axis = 0;
  bool is_scattered = false;
  Symbol held{"held"};    ///< How much of the axis is already in place.
  Symbol spare{"spare"};  ///< The capacity beyond the output's length.
};

struct Procedure {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<BufferId> output_buffers;  ///< Distinct, and on the heap.
  std::vector<Buffer> buffers;
  Block body;
  std::vector<Cache> caches;
};

struct Plan {
  std::vector<std::string> kernels;  ///< The names of `KernelFunction`s.
  /// Where a plan is saved with its kernels: their objects, or a device's source text.
  std::vector<std::string> code;
  std::vector<Tensor> constants;
  Procedure prepare;  ///< Folds and packs weights. It has no inputs, and runs once.
  Procedure main;
  bool tf32 = false;  ///< As `Options::tf32`.
};

[[nodiscard]] std::string to_string(const Plan& plan);

/// The bytes that `load` reads. They are for this version of the runtime alone, and leave out the
/// elements of any constant that is one of `known`.
[[nodiscard]] std::string save(const Plan& plan, std::span<const Tensor> known = {});
/// The other constants refer to `bytes`, and hold `owner` to keep them alive.
[[nodiscard]] Plan load(std::span<const std::byte> bytes, const std::shared_ptr<void>& owner,
                        std::span<const Tensor> known = {});

}  // namespace cinter::plan
