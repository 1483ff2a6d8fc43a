#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cinter/program.h"

namespace cinter {

class Builder;

/// A handle to a value of a program under construction. It must not outlive its builder.
/// `cinter/ops.h` has the operators and the functions over it.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  /// False for the default value, which stands for an absent one.
  explicit operator bool() const { return builder_ != nullptr; }
  /// Compares handles, and not elements.
  bool operator==(const Value&) const = default;

  /// Of an absent value, this and all below are errors.
  [[nodiscard]] Builder& builder() const;
  [[nodiscard]] ValueId id() const { return id_; }
  /// As `Program::value_names` gives it.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] const Type& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] int rank() const { return type().rank(); }

  /// Null for an input.
  [[nodiscard]] const Node* producer() const;
  /// The op that makes this value, if it is a `T`.
  template <class T>
  [[nodiscard]] const T* from() const {
    const Node* node = producer();
    return node ? node->as<T>() : nullptr;
  }
  /// An operand of the producer.
  [[nodiscard]] Value operand(int i) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

/// Makes a program one checked op at a time, so a wrong shape is an error at the call that has it.
///
///     Builder b;
///     const Value x = b.input("x", DType::kF32, {"batch", 784});
///     b.output("y", ops::relu(ops::matmul(x, b.parameter("w", weights)) + 1));
///     const Model model = compile(b.build());
class Builder {
 public:
  /// A size, or the name of one.
  struct Size {
    Size(std::integral auto size) : form(Dim(size)) {}
    Size(const Dim& size) : form(size) {}
    Size(const Symbol& size) : form(Dim(size)) {}
    Size(const char* name) : form(std::string(name)) {}
    Size(std::string name) : form(std::move(name)) {}

    std::variant<Dim, std::string> form;
  };

  Builder() = default;
  /// Goes on from `program`. Its outputs become plain values, which `find` knows by their names.
  explicit Builder(Program program);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// The size that has this name. The first input that has it as an axis gives it its value.
  [[nodiscard]] Symbol dim(const std::string& name);

  Value input(std::string name, DType dtype, const std::vector<Size>& shape);
  Value input(std::string name, Type type);
  /// It refers to the tensor's elements, which must not change while the program or a model of it
  /// lives.
  Value constant(const Tensor& value);
  /// A constant with a name.
  Value parameter(std::string name, const Tensor& value);
  Value full(Shape shape, double value, DType dtype = DType::kF32);
  void output(std::string name, Value value);

  /// Appends a primitive. Wrong operands are an error, and unproved size relations become guards.
  std::vector<Value> emit_all(Op op, std::span<const Value> operands);
  /// The same for an op with one result.
  Value emit(Op op, const std::vector<Value>& operands = {});
  /// Adds a guard, unless it is proved or already there. One that can never hold is an error.
  void require(Guard guard);

  /// Gives `value` a name for scopes, groups and `Options::keep`, and returns it.
  Value name(Value value, std::string name);
  [[nodiscard]] Value find(std::string_view name) { return {this, program_.find(name)}; }

  /// Names the node that the next ops and guards come from. Errors blame it, and groups and loop
  /// passes can select all its ops at once.
  void set_source(std::string source) { source_ = std::move(source); }
  [[nodiscard]] const std::string& source() const { return source_; }

  /// The program so far. References to its types and nodes stay valid.
  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] Program build() const& { return program_; }
  [[nodiscard]] Program build() && { return std::move(program_); }

 private:
  struct GuardOrder {
    bool operator()(const Guard& a, const Guard& b) const;
  };

  Value add_value(Type type, int node);
  void expect_own(Value value, std::string_view role) const;

  Program program_;
  std::string source_;
  std::map<std::string, Symbol> dims_;
  std::set<std::string> names_;
  std::set<std::string> input_names_;
  std::set<Guard, GuardOrder> guards_;  ///< Those that hold, always or by a test at run time.
};

/// What a node with one result becomes, given its operands in the new program. An absent value
/// keeps it as it is.
using RewriteRule = std::function<Value(const Node&, Builder&, const std::vector<Value>& operands)>;

/// Applies `rule` to each such node in turn. It is the usual way to write a graph pass.
[[nodiscard]] Program rewrite(const Program& program, const RewriteRule& rule);

}  // namespace cinter
