#include "graph/verify.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/watch.h"
#include "cinter/builder.h"
#include "graph/fields.h"
#include "graph/infer.h"
#include "graph/program.h"

namespace cinter {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, std::set<Symbol> bound, bool fused)
      : program_(program),
        bound_(std::move(bound)),
        fused_(fused),
        defined_(program.values.size()) {}

  void run() {
    check_inputs();
    for (const Guard& guard : program_.guards) guards_.require(guard);
    for (int position = 0; position < std::ssize(program_.nodes); ++position) {
      checkpoint();
      const Node& node = program_.nodes[position];
      const std::string label =
          node.source.empty() ? std::to_string(position) : fmt::format("'{}'", node.source);
      with_context(fmt::format("node {} ({})", label, name_of(node.op)),
                   [&] { check_node(node, position); });
    }
    for (const Program::Named& output : program_.outputs) {
      with_context(fmt::format("output '{}'", output.name), [&] { use(output.value); });
    }
    for (const Program::Named& named : program_.names) {
      with_context(fmt::format("the name '{}'", named.name), [&] { use(named.value); });
    }
    if (const auto unused = std::ranges::find(defined_, false); unused != defined_.end())
      fail("value {} is never defined", unused - defined_.begin());
    for (const Guard& guard : program_.guards) {
      with_context("a guard", [&] { check(Shape{guard.lhs, guard.rhs}); });
    }
  }

 private:
  void check_inputs() {
    for (const Program::Named& input : program_.inputs) {
      with_context(fmt::format("input '{}'", input.name), [&] { define(input.value, -1); });
      for (const Dim& dim : program_.type(input.value).shape) {
        if (const std::optional<Symbol> symbol = as_symbol(dim)) bound_.insert(*symbol);
      }
    }
    for (const Program::Named& input : program_.inputs) {
      with_context(fmt::format("input '{}'", input.name),
                   [&] { check(program_.type(input.value)); });
    }
  }

  void check_node(const Node& node, int position) {
    std::vector<const Type*> operands;
    operands.reserve(node.operands.size());
    for (const ValueId operand : node.operands) operands.push_back(&use(operand));
    // Inference trusts a region's outputs, so regions go first.
    check_attributes(node.op);

    std::vector<Guard> needed;
    const std::vector<Type> types = infer_types(node.op, operands, needed);
    if (types.size() != node.results.size()) {
      fail("has {} results, but should have {}", node.results.size(), types.size());
    }
    for (std::size_t i = 0; i < types.size(); ++i) {
      define(node.results[i], position);
      if (const Type& type = program_.type(node.results[i]); type != types[i]) {
        fail("result {} is {}, but should be {}", i, to_string(type), to_string(types[i]));
      }
      check(types[i]);
    }
    if (fused_) return;
    for (const Guard& guard : needed) expect_guard(guard);
  }

  void check_attributes(const Op& op) {
    match(
        op, [&](const op::Fusion& o) { check(o.body, /*fused=*/true); },
        [&](const auto& o) {
          for_each_field(o, [&](std::string_view, const auto& value) { check(value); });
        });
    for (const Symbol& symbol : bound_by(op)) {
      if (!bound_.insert(symbol).second) fail("'{}' is already bound", symbol.name());
    }
  }

  /// The builder normalises guards, so asking it also finds an equivalent form of this one.
  void expect_guard(const Guard& guard) {
    const std::size_t count = guards_.program().guards.size();
    guards_.require(guard);
    if (guards_.program().guards.size() == count) return;
    fail("the guard {} {} {} is missing", to_string(guard.lhs), name_of(guard.relation),
         to_string(guard.rhs));
  }

  // ---- Values ----

  void expect_exists(ValueId value) const {
    if (value < 0 || value >= std::ssize(defined_)) fail("there is no value {}", value);
  }

  void define(ValueId value, int producer) {
    expect_exists(value);
    if (defined_[value]) fail("value {} is defined twice", value);
    if (const int linked = program_.values[value].node; linked != producer) {
      fail("value {} names {} as its producer, not {}", value, linked, producer);
    }
    defined_[value] = true;
  }

  const Type& use(ValueId value) const {
    expect_exists(value);
    if (!defined_[value]) fail("value {} is used before it is defined", value);
    return program_.type(value);
  }

  // ---- Whatever can hold a symbol ----

  void check(const Dim& dim) const {
    for (const Symbol& symbol : symbols_in(dim)) {
      if (bound_.contains(symbol)) continue;
      fail("the size '{}' is not an axis of an input, and no earlier op binds it", symbol.name());
    }
  }

  void check(const Type& type) const { check(type.shape); }
  void check(const op::Window& window) const { check(Shape{window.low, window.high}); }

  void check(const Region& region, bool fused = false) const {
    if (!region) fail("a region is missing");
    Verifier(*region, bound_, fused).run();
  }

  template <class T>
  void check(const std::vector<T>& items) const {
    for (const T& item : items) check(item);
  }

  template <class T>
  void check(const T& /*plain_attribute*/) const {}

  const Program& program_;
  std::set<Symbol> bound_;
  bool fused_;
  std::vector<bool> defined_;
  Builder guards_;  ///< Holds the program's guards, and nothing else.
};

}  // namespace

void verify(const Program& program) { Verifier(program, {}, /*fused=*/false).run(); }

}  // namespace cinter
