#include "lower/planner.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "host/assertion.h"
#include "host/registry.h"
#include "lower/arena.h"
#include "lower/bufferize.h"
#include "lower/kernel_table.h"

namespace cinter::lower {
namespace {

using plan::Block;
using plan::BufferId;
using Home = plan::Buffer::Home;
using Buffers = std::vector<BufferId>;

/// Where a value lies.
struct Place {
  BufferId buffer = -1;
  fusion::View view = {};
};

/// Those of one program's values.
struct Places {
  Places(const Program& program, std::size_t carried)
      : program(program),
        parts(place_parts(program)),
        overwrites(find_overwrites(program, carried, parts)),
        of(program.values.size()) {}

  [[nodiscard]] bool is_in_place(const Part& part) const {
    const auto placed = parts.find(part.whole->operands[part.operand]);
    return placed != parts.end() && placed->second.whole == part.whole &&
           placed->second.operand == part.operand;
  }

  const Program& program;
  std::map<ValueId, Part> parts;
  std::set<const Node*> overwrites;
  std::vector<Place> of;
  std::map<ValueId, BufferId> copies;  ///< Contiguous ones, of values that are views.
};

class Planner {
 public:
  Planner(KernelTable& kernels, std::vector<Tensor>& constants, int& groups, bool prepares = false)
      : kernels_(kernels), constants_(constants), groups_(groups), prepares_(prepares) {}

  plan::Procedure run(const Program& program, std::size_t prepared) {
    procedure_.inputs = program.ports(program.inputs);
    procedure_.outputs = program.ports(program.outputs);
    const int given = static_cast<int>(program.inputs.size() - prepared);
    Buffers arguments;
    for (const auto& [name, type] : procedure_.inputs) {
      const int i = static_cast<int>(arguments.size());
      arguments.push_back(i < given ? add({type, Home::kInput, i})
                                    : add({type, Home::kPrepared, i - given}));
      for (const Dim& dim : type.shape) {
        if (const std::optional<Symbol> symbol = as_symbol(dim)) input_symbols_.insert(*symbol);
      }
    }
    procedure_.inputs.resize(given);
    caches_ = find_caches(program, given);
    for (const auto& [node, cache] : caches_) {
      procedure_.caches.push_back(cache);
      if (cache.is_scattered) continue;
      procedure_.outputs[cache.output].type.shape[cache.axis] += cache.spare;
      input_symbols_.insert({cache.held, cache.spare});
    }
    bound_ = input_symbols_;

    Block& body = procedure_.body;
    const Buffers results = plan(program, arguments, body);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Type& type = procedure_.outputs[i].type;
      const BufferId buffer =
          can_be_output(results[i], type) ? results[i] : copy_of(results[i], type, body);
      procedure_.buffers[buffer].home = Home::kHeap;
      procedure_.output_buffers.push_back(buffer);
    }
    plan_memory(procedure_);
    return std::move(procedure_);
  }

  plan::Procedure run(const loop::Function& function) {
    const auto carry = [&](const std::string& name, const Dim& size) {
      procedure_.inputs.push_back({name, {DType::kBool, {size, 0}}});
    };
    Buffers arguments;
    for (const auto& [name, type, is_output, size] : function.parameters) {
      if (size) {
        carry(name, *size);
      } else if (is_output) {
        procedure_.outputs.push_back({name, type});
        procedure_.output_buffers.push_back(arguments.emplace_back(add({type, Home::kHeap})));
        procedure_.body.push_back({plan::Allocate{arguments.back()}});
      } else {
        arguments.push_back(add({type, Home::kInput, static_cast<int>(procedure_.inputs.size())}));
        procedure_.inputs.push_back({name, type});
      }
    }
    // These bind the sizes that only outputs have. Any other axis is checked with its output.
    std::set<Symbol> known;
    for (const Port& input : procedure_.inputs) {
      for (const Dim& axis : input.type.shape) {
        if (const std::optional<Symbol> size = as_symbol(axis)) known.insert(*size);
      }
    }
    for (const Port& output : procedure_.outputs) {
      for (const Dim& axis : output.type.shape) {
        const std::optional<Symbol> size = as_symbol(axis);
        carry(output.name,
              size && known.insert(*size).second ? *size : Symbol("any", {0, INT64_MAX}));
      }
    }
    input_symbols_ = known;
    launch_all(function, arguments, {}, "", procedure_.body);
    plan_memory(procedure_);
    return std::move(procedure_);
  }

 private:
  BufferId add(plan::Buffer buffer) {
    procedure_.buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(procedure_.buffers.size()) - 1;
  }

  static bool has_all(const std::set<Symbol>& symbols, const Dim& dim) {
    return std::ranges::includes(symbols, symbols_in(dim));
  }

  /// An `Allocate` marks where each temporary's life may begin. `plan_memory` keeps the needed
  /// ones.
  BufferId temporary(const Type& type, Block& block) {
    const auto is_known = [&](const Dim& dim) { return has_all(input_symbols_, dim); };
    const BufferId buffer =
        add({type, std::ranges::all_of(type.shape, is_known) ? Home::kArena : Home::kLate});
    block.push_back({plan::Allocate{buffer}});
    return buffer;
  }

  /// Whether the buffer is nobody else's, and is allocated once, when `type` is already known.
  [[nodiscard]] bool can_be_output(BufferId id, const Type& type) const {
    const plan::Buffer& buffer = procedure_.buffers[id];
    std::set<Symbol> known = input_symbols_;
    for (const Dim& size : buffer.type.shape) {
      for (const Symbol& symbol : symbols_in(size)) known.insert(symbol);
    }
    return (buffer.home == Home::kArena || buffer.home == Home::kLate) && !regrown_.contains(id) &&
           std::ranges::all_of(type.shape, [&](const Dim& size) { return has_all(known, size); });
  }

  /// For a result of a branch or a loop that gets its size, and its memory, along the way.
  BufferId regrowing(const Type& type) { return *regrown_.insert(add({type, Home::kLate})).first; }

  BufferId copy_of(BufferId from, const Type& type, Block& block) {
    const BufferId to = temporary(type, block);
    block.push_back({plan::Copy{from, to}});
    return to;
  }

  /// `arguments` are in the order of the function's buffers.
  void launch_all(const loop::Function& function, const Buffers& arguments,
                  const Substitution& sizes, const std::string& source, Block& block) {
    const loop::Outline& outline = kernels_.outline(function);
    std::map<loop::Buffer, BufferId> places;
    for (const loop::Buffer& buffer : function.buffers)
      places.emplace(buffer, arguments.at(places.size()));
    for (const loop::Buffer& buffer : outline.temporaries)
      places.emplace(
          buffer, temporary({buffer->type.dtype, {substitute(buffer->type.size(), sizes)}}, block));
    for (const loop::Outline::Launch& part : outline.launches) {
      plan::Launch launch = kernels_.launch(part, sizes);
      for (const loop::Buffer& buffer : part.buffers) launch.buffers.push_back(places.at(buffer));
      if (!source.empty()) launch.sources = {source};
      block.push_back({std::move(launch)});
    }
  }

  void launch_custom(const loop::Function& kernel, const Program& program, const Node& node,
                     const Buffers& operands, const Buffers& results, Block& block) {
    std::vector<Type> types;
    for (const ValueId operand : node.operands) types.push_back(program.type(operand));
    std::vector<Guard> already_in_program;
    const Substitution sizes = match_sizes(ports_of(kernel, false), types, already_in_program);
    Buffers arguments;
    auto operand = operands.begin();
    auto result = results.begin();
    for (const loop::Parameter& parameter : kernel.parameters)
      arguments.push_back(parameter.is_output ? *result++ : *operand++);
    launch_all(kernel, arguments, sizes, node.source, block);
  }

  /// Gives the instructions of one group the next id.
  void number(std::span<plan::Instruction> instructions) {
    for (auto& [form] : instructions) {
      if (auto* launch = std::get_if<plan::Launch>(&form)) launch->group = groups_;
      if (auto* call = std::get_if<plan::HostCall>(&form)) call->group = groups_;
    }
    ++groups_;
  }

  /// Appends the instructions of `program`, and gives the buffers of its outputs.
  Buffers plan(const Program& program, std::span<const BufferId> arguments, Block& block,
               std::size_t carried = 0) {
    Places places(program, carried);
    // A loop pass may be meant for a padding's own kernel.
    std::erase_if(places.parts, [&](const auto& entry) {
      return kernels_.has_loop_passes() && takes_views(*entry.second.whole);
    });
    for (std::size_t i = 0; i < arguments.size(); ++i)
      places.of[program.inputs[i].value] = {arguments[i]};
    std::vector<Guard> pending = program.guards;
    const auto place_guards = [&] {
      std::erase_if(pending, [&](const Guard& guard) {
        const bool ready = has_all(bound_, guard.lhs) && has_all(bound_, guard.rhs);
        if (ready) block.push_back({guard});
        return ready;
      });
    };
    place_guards();
    for (const Node& node : program.nodes) {
      const std::vector<Part> parts = parts_of(program, node);
      if (node.as<op::ConcatInPlace>()) {
        join(places, parts, block);
      } else if (!parts.empty() && places.is_in_place(parts.front())) {
        fill_border(places, node, block);
      } else if (node.as<op::Fusion>()) {
        launch_group(places, node, block);
      } else {
        plan_contiguous(places, node, block);
      }
      const std::vector<Symbol> symbols = bound_by(node.op);
      bound_.insert(symbols.begin(), symbols.end());
      if (!symbols.empty()) place_guards();
    }
    Buffers results;
    for (const auto& [name, value] : program.outputs) {
      // A cache goes out with its room.
      const bool is_cache = caches_.contains(program.producer(value));
      results.push_back(is_cache ? places.of[value].buffer : contiguous(places, value, block));
    }
    return results;
  }

  // ---- Views ----

  /// Where `value` is to be written. A concat gets its buffer when its first part does.
  Place destination(Places& places, ValueId value, Block& block) {
    if (places.of[value].buffer >= 0) return places.of[value];
    const auto part = places.parts.find(value);
    if (part == places.parts.end())
      return places.of[value] = {temporary(places.program.type(value), block)};
    const Place whole = destination(places, part->second.whole->results[0], block);
    return places.of[value] = {whole.buffer, whole.view.part(part->second.cuts)};
  }

  /// The last `results` of `places` are written.
  void add_launch(plan::Launch launch, std::span<const Place> places, int results, Block& block) {
    for (const Place& place : places) launch.buffers.push_back(place.buffer);
    launch.results = results;
    for (const Place& place : places.last(results)) {
      if (!begun_.insert(place.buffer).second) launch.continued.push_back(place.buffer);
    }
    block.push_back({std::move(launch)});
  }

  void copy(const Type& type, const Place& from, const Place& to, Block& block) {
    add_launch(kernels_.launch_copy(type, from.view, to.view), std::array{from, to}, 1, block);
  }

  BufferId contiguous(Places& places, ValueId value, Block& block) {
    if (places.of[value].view.is_whole()) return places.of[value].buffer;
    if (!places.copies.contains(value)) {
      const Type& type = places.program.type(value);
      copy(type, places.of[value], {places.copies[value] = temporary(type, block)}, block);
    }
    return places.copies.at(value);
  }

  void join(Places& places, const std::vector<Part>& parts, Block& block) {
    for (const Part& part : parts) {
      const Place whole = destination(places, part.whole->results[0], block);
      const ValueId value = part.whole->operands[part.operand];
      if (places.is_in_place(part)) continue;
      copy(places.program.type(value), places.of[value], {whole.buffer, whole.view.part(part.cuts)},
           block);
    }
  }

  void fill_border(Places& places, const Node& node, Block& block) {
    const std::array whole = {places.of[node.results[0]]};
    std::vector<plan::Launch> launches = kernels_.launch_border(*node.as<op::Fusion>()->body);
    for (plan::Launch& launch : launches) add_launch(std::move(launch), whole, 1, block);
    number(std::span(block).last(launches.size()));
  }

  void launch_group(Places& places, const Node& node, Block& block) {
    std::vector<Place> arguments;
    for (const ValueId x : node.operands)
      arguments.push_back(takes_views(node) ? places.of[x] : Place{contiguous(places, x, block)});
    const bool is_in_place = places.overwrites.contains(&node);
    if (is_in_place) begun_.insert((places.of[node.results[0]] = arguments.front()).buffer);
    for (const ValueId result : node.results)
      arguments.push_back(destination(places, result, block));
    fusion::Views views;
    for (const Place& argument : arguments) views.push_back(argument.view);
    auto [launches, temporaries] =
        kernels_.launch(*node.as<op::Fusion>()->body, prepares_, std::move(views));
    const int results = static_cast<int>(node.results.size());
    for (const Type& type : temporaries)
      arguments.insert(arguments.end() - results, {temporary(type, block)});
    // The first of a scatter's kernels copies its data.
    if (is_in_place) launches.erase(launches.begin());
    const auto cache = caches_.find(&node);
    for (plan::Launch& launch : launches) {
      if (cache != caches_.end())
        launch.cache = static_cast<int>(std::distance(caches_.begin(), cache));
      add_launch(std::move(launch), arguments, results, block);
    }
    number(std::span(block).last(launches.size()));
  }

  // ---- Ops that take no views ----

  void plan_contiguous(Places& places, const Node& node, Block& block) {
    Buffers operands;
    for (const ValueId operand : node.operands)
      operands.push_back(contiguous(places, operand, block));
    if (node.as<op::Append>()) {
      places.of[node.results[0]] = append(places.program, node, operands, block);
      return;
    }
    const std::size_t first = block.size();
    const Buffers results = plan(places.program, node, operands, block);
    if (fusion::is_group(node)) number(std::span(block).subspan(first));
    for (std::size_t i = 0; i < results.size(); ++i) places.of[node.results[i]] = {results[i]};
  }

  Place append(const Program& program, const Node& node, const Buffers& operands, Block& block) {
    const op::Append& o = *node.as<op::Append>();
    Place result;
    Dim held;
    if (const auto cache = caches_.find(&node); cache != caches_.end()) {
      result.view.cuts = {{o.axis, 0, o.length + cache->second.spare}};
      held = cache->second.held;
    }
    const auto& [dtype, shape] = program.type(node.results[0]);
    const Shape base = result.view.base_of(shape);
    result.buffer = temporary({dtype, base}, block);
    plan::Launch launch = kernels_.launch_append(
        o, program.type(node.operands[0]), program.type(node.operands[1]), held, base[o.axis]);
    if (!node.source.empty()) launch.sources = {node.source};
    launch.buffers = {operands[0], operands[1], operands[2], result.buffer};
    block.push_back({std::move(launch)});
    return result;
  }

  Buffers plan(const Program& program, const Node& node, const Buffers& operands, Block& block) {
    if (node.as<op::Reshape>() || node.as<op::Materialize>()) return operands;
    if (const auto* constant = node.as<op::Constant>()) {
      constants_.push_back(constant->value);
      return {add({program.type(node.results[0]), Home::kConstant,
                   static_cast<int>(constants_.size()) - 1})};
    }
    if (const auto* o = node.as<op::If>()) return plan(program, node, *o, operands, block);
    if (const auto* o = node.as<op::While>()) return plan(program, node, *o, operands, block);
    Buffers results;
    const auto call = [&](std::string name) -> plan::HostCall& {
      plan::HostCall host{std::move(name), {}, {}, node.source};
      for (std::size_t i = 0; i < operands.size(); ++i)
        host.operands.push_back({operands[i], program.type(node.operands[i])});
      for (std::size_t i = 0; i < results.size(); ++i)
        host.results.push_back({results[i], program.type(node.results[i])});
      return std::get<plan::HostCall>(block.emplace_back(plan::Instruction{std::move(host)}).form);
    };
    if (const auto* assertion = node.as<op::AssertTrue>()) {
      plan::HostCall& host = call(std::string(kAssertTrue));
      host.message = assertion->message;
      host.only_warning = assertion->only_warning;
      return {operands[0]};
    }
    for (const ValueId result : node.results)
      results.push_back(temporary(program.type(result), block));
    match(
        node.op, [&](const op::Sort& o) { call(o.descending ? "sort_descending" : "sort"); },
        [&](const op::CustomCall& o) {
          const std::shared_ptr<const CustomOp> custom = find_op(o.name);
          if (custom && custom->kernel) {
            launch_custom(*custom->kernel, program, node, operands, results, block);
          } else {
            call(o.name);
          }
        },
        [&](const op::BindSize& o) { block.push_back({plan::BindSize{o.symbol, operands[0]}}); },
        [&](const auto&) { internal_error(fmt::format("{} is in no group", name_of(node.op))); });
    return results;
  }

  static bool varies(std::span<const op::Varying> varying, std::size_t result) {
    return std::ranges::count(varying, static_cast<int>(result), &op::Varying::result) > 0;
  }

  /// Some values, where they lie and what they are.
  struct Values {
    Buffers buffers;
    std::vector<Type> types;

    void add(BufferId buffer, const Type& type) {
      buffers.push_back(buffer);
      types.push_back(type);
    }
  };

  /// Moves `values` to `targets`, which may hold some of them. The first are the op's results, and
  /// take their sizes on its `varying` axes.
  void hand_over(Values values, const Buffers& targets, std::span<const op::Varying> varying,
                 Block& block) {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      // A value that changes places would be overwritten before it is read.
      BufferId& buffer = values.buffers[i];
      if (buffer != targets[i] && std::ranges::count(targets, buffer) > 0)
        buffer = copy_of(buffer, values.types[i], block);
    }
    plan::SetSizes settings;
    for (const auto& [result, axis, size] : varying) {
      settings.symbols.push_back(size);
      settings.sizes.push_back(values.types[result].shape[axis]);
    }
    if (!varying.empty()) block.push_back({std::move(settings)});
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (varies(varying, i)) block.push_back({plan::Allocate{targets[i]}});
      if (values.buffers[i] != targets[i])
        block.push_back({plan::Copy{values.buffers[i], targets[i]}});
    }
  }

  Values region(const Program& body, std::span<const BufferId> arguments, Block& block,
                std::size_t carried = 0) {
    const std::set<Symbol> outside = bound_;
    Values results{plan(body, arguments, block, carried), {}};
    for (const Port& output : body.ports(body.outputs)) results.types.push_back(output.type);
    bound_ = outside;
    return results;
  }

  Buffers plan(const Program& program, const Node& node, const op::If& o, const Buffers& operands,
               Block& block) {
    Buffers results;
    for (const ValueId result : node.results) {
      const Type& type = program.type(result);
      results.push_back(varies(o.varying, results.size()) ? regrowing(type)
                                                          : temporary(type, block));
    }
    const auto branch = [&](const Region& body) {
      Block own;
      hand_over(region(*body, std::span(operands).subspan(1), own), results, o.varying, own);
      return own;
    };
    block.push_back({plan::If{operands[0], branch(o.then_region), branch(o.else_region)}});
    return results;
  }

  Buffers plan(const Program& program, const Node& node, const op::While& o,
               const Buffers& operands, Block& block) {
    const std::size_t carried = node.results.size() - o.stacked.size();
    Values initial;
    Buffers results;
    for (std::size_t i = 0; i < carried; ++i) {
      initial.add(operands[i + 1], program.type(node.operands[i + 1]));
      const Type& type = program.type(node.results[i]);
      results.push_back(varies(o.varying, i) ? regrowing(type) : temporary(type, block));
    }
    hand_over(initial, results, o.varying, block);
    for (const op::Varying& axis : o.varying) bound_.insert(axis.size);

    plan::While loop{copy_of(operands[0], program.type(node.operands[0]), block), {}, {}};
    Buffers arguments = results;
    arguments.insert(arguments.end(), operands.begin() + 1 + std::ssize(results), operands.end());
    Buffers targets = results;
    for (const Symbol& turns : o.stacked) {
      const Type& type = program.type(node.results[results.size()]);
      targets.push_back(temporary({type.dtype, {type.shape.begin() + 1, type.shape.end()}}, block));
      results.push_back(regrowing(type));
      loop.stacks.push_back({targets.back(), results.back(), turns});
      block.push_back({plan::SetSizes{{turns}, {0}}});
      block.push_back({plan::Allocate{results.back()}});
    }
    // The condition goes last, so that each result keeps its number.
    targets.push_back(loop.condition);
    Values next = region(*o.body, arguments, loop.body, carried);
    std::ranges::rotate(next.buffers, next.buffers.begin() + 1);
    std::ranges::rotate(next.types, next.types.begin() + 1);
    hand_over(std::move(next), targets, o.varying, loop.body);
    block.push_back({std::move(loop)});
    return results;
  }

  KernelTable& kernels_;
  std::vector<Tensor>& constants_;
  int& groups_;  ///< How many have an id.
  bool prepares_;
  plan::Procedure procedure_;
  std::set<Symbol> input_symbols_;
  std::set<Symbol> bound_;
  std::set<BufferId> regrown_;
  std::set<BufferId> begun_;  ///< A launch has written them, or a part of them.
  std::map<const Node*, plan::Cache> caches_;
};

Lowered finish(plan::Plan plan, KernelTable kernels, const Target& target) {
  Lowered lowered{std::move(plan), std::move(kernels).finish()};
  for (const Kernel& kernel : lowered.kernels) lowered.plan.kernels.push_back(kernel.function.name);
  lowered.plan.tf32 = target.gpu && target.gpu->tf32;
  return lowered;
}

}  // namespace

std::vector<loop::Function> Lowered::functions() const {
  std::vector<loop::Function> all;
  for (const Kernel& kernel : kernels) all.push_back(kernel.function);
  return all;
}

Lowered make_plan(const Program& prepare, const Program& main, const Target& target,
                  std::span<const LoopPass> passes, const Revision& revise) {
  KernelTable kernels(target, passes);
  const auto plan_of = [&](const Program& once, const Program& each_run) {
    plan::Plan plan;
    int groups = 0;
    plan.main = Planner(kernels, plan.constants, groups).run(each_run, once.outputs.size());
    plan.prepare = Planner(kernels, plan.constants, groups, /*prepares=*/true).run(once, 0);
    return plan;
  };
  plan::Plan plan = plan_of(prepare, main);
  if (revise) {
    const auto [new_prepare, new_main] =
        revise([&](const Program& group) { return kernels.name_of(group); });
    plan = plan_of(new_prepare, new_main);
  }
  return finish(std::move(plan), std::move(kernels), target);
}

Lowered make_plan(const loop::Function& function, const Target& target) {
  plan::Plan plan;
  KernelTable kernels(target, {});
  int groups = 0;
  plan.main = Planner(kernels, plan.constants, groups).run(function);
  return finish(std::move(plan), std::move(kernels), target);
}

}  // namespace cinter::lower
