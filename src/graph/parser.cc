#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/large_stack.h"
#include "base/overloaded.h"
#include "cinter/builder.h"
#include "graph/fields.h"
#include "graph/literal.h"
#include "graph/program.h"
#include "graph/scanner.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "graph/version_1.h"

namespace cinter {
namespace {

constexpr int kMaxNesting = 32;

/// The op of this name, with default attributes.
template <std::size_t kIndex = 0>
Op op_named(std::string_view name) {
  if constexpr (kIndex == std::variant_size_v<Op>) {
    if (const std::optional<ScalarOp> scalar = scalar_op_named(name))
      return op::Elementwise{*scalar};
    fail("there is no op '{}'", name);
  } else {
    using Candidate = std::variant_alternative_t<kIndex, Op>;
    if (!std::is_same_v<Candidate, op::Elementwise> && Facts<Candidate>::kName == name)
      return Candidate{};
    return op_named<kIndex + 1>(name);
  }
}

/// An attribute of the op or window being read, and how to read it.
struct Slot {
  std::string_view label;
  std::function<void()> read;
  bool required = false;
  bool given = false;
};

class Parser {
 public:
  Parser(std::string_view text, std::span<const Tensor> constants)
      : scanner_(text), constants_(constants) {}

  Program run() {
    try {
      Scope top;
      scope_ = &top;
      if (scanner_.accept("version")) version_statement();
      do {
        statement();
      } while (!scanner_.at_end());
      return std::move(top.builder).build();
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", scanner_.place(), error.what()), error.kind());
    }
  }

 private:
  /// A program being read.
  struct Scope {
    Builder builder;
    std::map<std::string, Value> values;
    std::set<std::size_t> written_guards;  ///< The positions of those that were not inferred.
    bool reading_fusion = false;
    int depth = 0;
  };

  /// A value about to be defined.
  struct Definition {
    std::string name;
    std::size_t mark = 0;
    std::optional<Type> type;
  };

  // ---- Statements ----

  void statement() {
    if (scanner_.accept("symbol")) return symbol_statement();
    if (scanner_.accept("input")) return input_statement();
    if (scanner_.accept("guard")) return guard_statement();
    if (scanner_.accept("output")) return output_statement();
    node_statement();
  }

  void version_statement() {
    int version = 0;
    read(version);
    if (version < 1 || version > kTextVersion)
      fail("this text is of version {}, and this Cinter reads up to {}", version, kTextVersion);
  }

  void symbol_statement() {
    const std::string_view name = symbol_name();
    if (symbols_.contains(name)) fail("the symbol '{}' is already declared", name);
    Range range{0, kMaxDim};
    if (scanner_.accept("in")) {
      scanner_.expect("[");
      read(range.lo);
      scanner_.expect(",");
      read(range.hi);
      if (range.lo > range.hi) fail("the range [{}, {}] is empty", range.lo, range.hi);
      scanner_.expect("]");
    }
    symbols_.emplace(name, Symbol(std::string(name), range));
  }

  void input_statement() {
    declaring_ = true;
    const Definition input = definition();
    declaring_ = false;
    if (!input.type) scanner_.unexpected("':' and the input's type");
    std::string name = port(input.name);
    scanner_.blame(input.mark);
    define(input, scope_->builder.input(std::move(name), *input.type));
  }

  void output_statement() {
    const std::string name = value_name();
    const Value value = find_value(name);
    scope_->builder.output(port(name), value);
  }

  void guard_statement() {
    const std::size_t start = scanner_.mark();
    Guard guard;
    read(guard.lhs);
    guard.relation = relation();
    read(guard.rhs);
    guard.what = scanner_.sees("\"") ? scanner_.quoted() : "a guard fails";
    scope_->builder.set_source(source());
    scanner_.blame(start);
    const std::vector<Guard>& guards = scope_->builder.program().guards;
    const std::size_t position = guards.size();
    scope_->builder.require(std::move(guard));
    if (guards.size() > position) scope_->written_guards.insert(position);
  }

  void node_statement() {
    std::vector<Definition> definitions;
    if (scanner_.sees("%")) {
      do {
        definitions.push_back(definition());
      } while (scanner_.accept(","));
      scanner_.expect("=");
    }
    const std::string_view name = scanner_.word(definitions.empty() ? "a statement" : "an op");
    const std::size_t start = scanner_.mark();
    std::optional<int> parts = version_1::parts_in(name);
    Op op = op_named(parts ? "mul" : name);
    scope_->reading_fusion = std::holds_alternative<op::Fusion>(op);

    std::vector<Slot> slots = match(
        op, [](op::Elementwise&) { return std::vector<Slot>(); },
        [&](auto& o) { return slots_of(o); });
    if (kind_of(op) == OpKind::kContraction)
      slots.push_back({"multiply", [&] { parts = multiply(); }});
    std::optional<Symbol> spare;
    if (std::holds_alternative<op::Append>(op)) slots.push_back({"spare", [&] { read(spare); }});
    std::vector<Value> operands;
    scanner_.expect("(");
    scanner_.list_until(")", [&] {
      if (scanner_.sees("%")) return operands.push_back(find_value(value_name()));
      read_one_of(slots);
    });
    scope_->builder.set_source(source());

    scanner_.blame(start);
    for (const Slot& slot : slots) {
      if (slot.required && !slot.given) fail("{} needs its attribute '{}'", name, slot.label);
    }
    const std::vector<Value> results = with_context(name, [&] {
      if (spare)
        return std::vector{version_1::append_with_room(std::get<op::Append>(op), operands, *spare,
                                                       scope_->builder)};
      return parts ? std::vector{version_1::multiply_parts(op, operands, *parts)}
                   : scope_->builder.emit_all(std::move(op), operands);
    });
    if (results.size() != definitions.size()) {
      fail("{} gives {} results here, not {}", name, results.size(), definitions.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i) define(definitions[i], results[i]);
  }

  // ---- Pieces of a statement ----

  std::string value_name() {
    scanner_.expect("%");
    const std::size_t start = scanner_.mark();
    std::string name =
        scanner_.sees("\"") ? scanner_.quoted() : std::string(scanner_.word("a value's name"));
    scanner_.blame(start);
    return name;
  }

  Value find_value(const std::string& name) {
    const auto found = scope_->values.find(name);
    if (found != scope_->values.end()) return found->second;
    fail("%{} is not defined{}", name, scope_->depth > 0 ? " in this region" : "");
  }

  Definition definition() {
    Definition result{value_name(), scanner_.mark(), std::nullopt};
    if (scanner_.accept(":")) read(result.type.emplace());
    return result;
  }

  void define(const Definition& definition, Value value) {
    scanner_.blame(definition.mark);
    if (definition.type && *definition.type != value.type()) {
      fail("%{} is {}, not {}", definition.name, to_string(value.type()),
           to_string(*definition.type));
    }
    if (!scope_->values.emplace(definition.name, value).second) {
      fail("%{} is already defined", definition.name);
    }
    scope_->builder.name(value, definition.name);
  }

  std::optional<int> multiply() {
    const std::string_view name = scanner_.word("a multiply");
    if (name != "mul" && !version_1::parts_in(name)) fail("can't multiply by {}", name);
    return version_1::parts_in(name);
  }

  std::string port(std::string_view value_name) {
    return scanner_.accept("as") ? scanner_.quoted() : std::string(implied_port(value_name));
  }

  std::string source() { return scanner_.accept("from") ? scanner_.quoted() : ""; }

  Guard::Relation relation() {
    using enum Guard::Relation;
    for (const Guard::Relation candidate : {kEqual, kAtMost, kBroadcastsTo}) {
      if (scanner_.accept(name_of(candidate))) return candidate;
    }
    scanner_.unexpected("'==', '<=' or 'broadcasts_to'");
  }

  std::string_view symbol_name() {
    const std::string_view name = scanner_.word("a symbol");
    if (name.front() <= '9') fail("the symbol '{}' starts with a digit", name);
    return name;
  }

  Symbol find_symbol(std::string_view name, bool may_declare) {
    if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
    if (!may_declare) fail("the symbol '{}' is not declared", name);
    return symbols_.emplace(name, Symbol(std::string(name))).first->second;
  }

  // ---- Attributes ----

  template <class Record>
  std::vector<Slot> slots_of(Record& record) {
    std::vector<Slot> slots;
    for_each_field(record, [&]<class T>(std::string_view label, T& value) {
      // These have no default that means anything.
      constexpr bool kRequired = std::is_same_v<T, Tensor> || std::is_same_v<T, Symbol> ||
                                 std::is_same_v<T, ScalarOp> ||
                                 (std::is_same_v<Record, op::Cast> && std::is_same_v<T, DType>) ||
                                 std::is_same_v<Record, op::Bitcast>;
      slots.push_back({label, [this, &value] { read(value); }, kRequired});
    });
    return slots;
  }

  /// Reads the attribute that the text names, or else the first that has not been given.
  void read_one_of(std::vector<Slot>& slots) {
    auto slot =
        std::ranges::find_if(slots, [&](Slot& s) { return scanner_.accept_label(s.label); });
    if (slot != slots.end() && slot->given) fail("'{}' is given twice", slot->label);
    if (slot == slots.end() && !scanner_.sees_label()) {
      slot = std::ranges::find(slots, false, &Slot::given);
    }
    if (slot == slots.end()) {
      std::vector<std::string_view> labels;
      for (const Slot& known : slots) labels.push_back(known.label);
      scanner_.unexpected(slots.empty() ? "an operand such as %x"
                                        : fmt::format("one each of {}", fmt::join(labels, ", ")));
    }
    slot->given = true;
    slot->read();
  }

  void read(bool& flag) { flag = parse_scalar(scanner_, DType::kBool).to_int() != 0; }
  void read(int& number) {
    number = static_cast<int>(parse_scalar(scanner_, DType::kI32).to_int());
  }
  void read(int64_t& number) { number = parse_scalar(scanner_, DType::kI64).to_int(); }
  void read(std::string& text) { text = scanner_.quoted(); }
  void read(DType& dtype) { dtype = parse_dtype(scanner_); }
  void read(Symbol& symbol) { symbol = find_symbol(symbol_name(), /*may_declare=*/true); }

  void read(Tensor& tensor) {
    if (constants_.empty() || !scanner_.accept("@")) {
      tensor = parse_literal(scanner_);
      return;
    }
    const std::uint64_t number = parse_scalar(scanner_, DType::kU64).bits();
    if (number >= constants_.size()) fail("there is no constant {}", number);
    tensor = constants_[number];
  }

  void read(Dim& dim) {
    dim = scanner_.dim([this](std::string_view name) { return find_symbol(name, declaring_); });
  }

  void read(ScalarOp& op) {
    for (const ScalarOpInfo& row : kScalarOps) {
      op = row.op;
      if (scanner_.accept(row.name)) return;
    }
    scanner_.unexpected("a scalar op such as add");
  }

  void read(std::optional<ScalarOp>& op) {
    if (!scanner_.accept("none")) read(op.emplace());
  }

  void read(std::optional<Symbol>& symbol) {
    if (!scanner_.accept("none")) read(symbol.emplace("spare"));
  }

  void read(Type& type) {
    read(type.dtype);
    read(type.shape);
  }

  void read(op::Window& window) { read_record(window); }
  void read(op::Varying& axis) { read_record(axis); }
  void read(std::vector<Symbol>& symbols) {
    scanner_.expect("[");
    scanner_.list_until("]", [&] { read(symbols.emplace_back("")); });
  }

  void read_record(auto& record) {
    std::vector<Slot> slots = slots_of(record);
    scanner_.expect("{");
    scanner_.list_until("}", [&] { read_one_of(slots); });
  }

  void read(Region& region) {
    scanner_.expect("{");
    Scope inner;
    inner.depth = scope_->depth + 1;
    if (inner.depth > kMaxNesting) fail("regions are nested more than {} deep", kMaxNesting);
    Scope* outer = std::exchange(scope_, &inner);
    while (!scanner_.accept("}")) {
      if (scanner_.at_end()) scanner_.unexpected("'}'");
      statement();
    }
    scope_ = outer;
    Program body = std::move(inner.builder).build();
    if (outer->reading_fusion) {
      // A kernel checks nothing, so what its ops need is for the program around it to check.
      std::vector<Guard> guards = std::exchange(body.guards, {});
      outer->builder.set_source("");
      for (std::size_t i = 0; i < guards.size(); ++i) {
        if (inner.written_guards.contains(i)) {
          body.guards.push_back(std::move(guards[i]));
        } else {
          outer->builder.require(std::move(guards[i]));
        }
      }
    }
    region = std::make_shared<const Program>(std::move(body));
  }

  template <class T>
  void read(std::vector<T>& items) {
    scanner_.expect("[");
    scanner_.list_until("]", [&] { read(items.emplace_back()); });
  }

  Scanner scanner_;
  std::span<const Tensor> constants_;
  Scope* scope_ = nullptr;
  std::map<std::string_view, Symbol> symbols_;
  bool declaring_ = false;  ///< Whether an unknown name in a size is a new symbol.
};

}  // namespace

Program parse(std::string_view text, std::span<const Tensor> constants) {
  const StandardFloatMode mode;
  return on_large_stack([&] {
    Program program = Parser(text, constants).run();
    verify(program);
    return program;
  });
}

Program parse(std::string_view text) { return parse(text, {}); }

}  // namespace cinter
