#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cinter/scalar.h"
#include "cinter/shape.h"

/// The loop IR: what tensor expressions are made of, what schedules lower to, and what a loop pass
/// sees. Later releases may add to its variants.
namespace cinter::loop {

// ---- Expressions ----

/// An array that expressions read. Its identity is its address. Tensor expressions derive from it
/// and have any rank. In a function, every array has rank 1.
struct Array {
  enum class Memory : std::uint8_t {
    kGlobal,     ///< An argument, or a temporary that all threads see.
    kScratch,    ///< Private to a task.
    kShared,     ///< The same, in the fast memory of a GPU's block.
    kRegisters,  ///< Small, and only indexed by constants and lanes.
  };

  Array(std::string name, Type type, Memory memory = Memory::kGlobal)
      : name(std::move(name)), type(std::move(type)), memory(memory) {}
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  virtual ~Array() = default;

  std::string name;
  Type type;
  Memory memory;
  /// Nothing reads what lies past the tail of a vector loop, so that stores need no mask.
  bool padded = false;
};

using Buffer = std::shared_ptr<const Array>;

struct Constant {
  Scalar value;
};
/// An index as an i64.
struct IndexValue {
  Dim index;
};
/// Whether `index >= 0`.
struct NonNegative {
  Dim index;
};
struct Apply {
  ScalarOp op;
};
/// As `Scalar::cast`.
struct Cast {};
/// The same bits as another dtype of their width.
struct Bitcast {};
struct Load {
  Buffer buffer;
  std::vector<Dim> indices;
};
/// A pure C function of the operands.
struct Call {
  std::string name;
};
/// The value of a C variable.
struct Variable {
  std::string name;
};
/// (condition, then, otherwise). Unlike a select, it evaluates only the side that it takes.
struct Choose {
  bool rarely = false;  ///< The condition is almost never true.
};
/// An i64 in [-extent, extent) as one in [0, extent). Any other gives 0, and a fault at `site`.
struct CheckedIndex {
  Dim extent;
  int site;
};
/// (i64 value, body). The body, with the value as `symbol`. This is how data becomes an index.
struct Let {
  Symbol symbol;
};
/// (term), of floats. Its sum over all values of `index`, in a loop of its own. Adding a product
/// may round once.
struct Sum {
  Symbol index;
};

/// (fields...). The term of a reduction of tuples. It has the first field's dtype. Lowering gives
/// each field an array of its own, so no function holds a tuple.
struct Tuple {};
/// (load), from a tensor of tuples.
struct Field {
  int index;
};

/// (value), as another thread of a GPU has it: the one whose number differs in the bits of
/// `distance`. All of a `team` of neighbouring threads evaluate it together.
struct Shuffle {
  int distance;
  int team;
};

/// The value of one element. Expressions are immutable, and a shared node is computed once.
class Expr {
 public:
  using Form = std::variant<Constant, IndexValue, NonNegative, Apply, Cast, Bitcast, Load, Call,
                            Variable, Choose, CheckedIndex, Let, Sum, Tuple, Field, Shuffle>;

  Expr() = default;
  Expr(DType dtype, Form form, std::vector<Expr> operands = {});

  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] DType dtype() const { return node_->dtype; }
  [[nodiscard]] const Form& form() const { return node_->form; }
  [[nodiscard]] const std::vector<Expr>& operands() const { return node_->operands; }
  [[nodiscard]] const Expr& operand(int i) const { return node_->operands[i]; }
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&node_->form);
  }
  /// The same for two handles to one node.
  [[nodiscard]] const void* identity() const { return node_.get(); }

 private:
  struct Node {
    DType dtype;
    Form form;
    std::vector<Expr> operands;
  };
  std::shared_ptr<const Node> node_;
};

Expr constant(const Scalar& value);
Expr constant(DType dtype, double value);
Expr index_value(const Dim& index);
/// A constant where bounds decide it.
Expr less_equal(const Dim& a, const Dim& b);
Expr apply(ScalarOp op, std::vector<Expr> operands);
Expr cast(const Expr& x, DType dtype);
Expr bitcast(const Expr& x, DType dtype);
Expr load(Buffer buffer, std::vector<Dim> indices);
/// Just one side where the condition is a constant.
Expr choose(const Expr& condition, const Expr& then, const Expr& otherwise, bool rarely = false);
Expr let(const Symbol& symbol, const Expr& value, const Expr& body);

/// An expression, or a number, which takes the dtype of the other operands.
struct Operand {
  Operand(Expr expr) : form(std::move(expr)) {}
  Operand(std::integral auto number) : form(Scalar::from_int(DType::kI64, number)) {}
  Operand(double number) : form(Scalar::from_double(DType::kF64, number)) {}

  std::variant<Expr, Scalar> form;
};

/// As `apply`. A fraction beside integers is an error.
Expr mixed(ScalarOp op, const std::vector<Operand>& operands);

inline Expr operator-(const Expr& x) { return apply(ScalarOp::kNeg, {x}); }
inline Expr operator~(const Expr& x) { return apply(ScalarOp::kNot, {x}); }
inline Expr operator+(const Operand& a, const Operand& b) { return mixed(ScalarOp::kAdd, {a, b}); }
inline Expr operator-(const Operand& a, const Operand& b) { return mixed(ScalarOp::kSub, {a, b}); }
inline Expr operator*(const Operand& a, const Operand& b) { return mixed(ScalarOp::kMul, {a, b}); }
inline Expr operator/(const Operand& a, const Operand& b) { return mixed(ScalarOp::kDiv, {a, b}); }
inline Expr operator&(const Operand& a, const Operand& b) { return mixed(ScalarOp::kAnd, {a, b}); }
inline Expr operator|(const Operand& a, const Operand& b) { return mixed(ScalarOp::kOr, {a, b}); }
inline Expr operator^(const Operand& a, const Operand& b) { return mixed(ScalarOp::kXor, {a, b}); }
inline Expr operator<(const Operand& a, const Operand& b) { return mixed(ScalarOp::kLess, {a, b}); }
inline Expr operator>(const Operand& a, const Operand& b) { return mixed(ScalarOp::kLess, {b, a}); }
inline Expr operator<=(const Operand& a, const Operand& b) {
  return mixed(ScalarOp::kLessEqual, {a, b});
}
inline Expr operator>=(const Operand& a, const Operand& b) {
  return mixed(ScalarOp::kLessEqual, {b, a});
}
inline Expr select(const Expr& condition, const Operand& then, const Operand& otherwise) {
  return mixed(ScalarOp::kSelect, {condition, then, otherwise});
}

/// Calls `visitor` once for each node, operands first.
void visit(const Expr& root, const std::function<void(const Expr&)>& visitor);

/// Replaces each node, operands first, by what `rule` makes of it. Sharing is kept.
Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Substitutes in every index, and drops the choices that this decides.
Expr substitute(const Expr& root, const Substitution& values);

// ---- Statements ----

struct Stmt;
using Block = std::vector<Stmt>;

/// `buffer[index] = value`, or with a combiner, `buffer[index] = combiner(value, buffer[index])`.
/// Where the iterations of a vector loop or an innermost thread loop share the index, a combiner
/// takes in all of them.
struct Store {
  Buffer buffer;
  Dim index;
  Expr value;
  std::optional<ScalarOp> combiner;
  bool contracts = false;  ///< Adding a product may round once.
};

enum class LoopKind : std::uint8_t {
  kSerial,
  kParallel,  ///< Only outermost. Nested ones together number the tasks, or a GPU's blocks.
  kThread,    ///< Spread over the threads of a GPU's block. A CPU runs it as a serial loop.
  kUnrolled,  ///< The extent is a constant.
  kVector,    ///< Innermost. Each statement runs for all iterations at once, as one vector.
};

/// Runs `body` for `index` from 0 up to its extent.
struct For {
  Symbol index;
  LoopKind kind = LoopKind::kSerial;
  /// The lanes of a vector loop, a power of two, or the threads of a thread loop. Those past the
  /// extent do nothing.
  int width = 0;
  Block body;
};

/// Tests `index >= 0`.
struct If {
  Dim index;
  Block then;
  Block otherwise;
};

/// `buffer` exists, with unset elements, while `body` runs.
struct Allocate {
  Buffer buffer;
  Block body;
};

/// As the expression `Let`.
struct Bind {
  Symbol symbol;
  Expr value;
  Block body;
};

/// Starts to fetch a cache line for later. The index may be out of range.
struct Prefetch {
  Buffer buffer;
  Dim index;
};

/// No thread of a GPU's block goes on before all have got here.
struct Barrier {};

/// While `body` runs, a CPU takes subnormal operands and results as zero, or keeps them again.
/// Many take a hundred times as long over one. Outside any such statement they are kept.
struct Subnormals {
  bool flush = false;
  Block body;
};

/// A matrix multiply-accumulate by one instruction, such as "vpdpbusd". `body` has the plain loops
/// that it stands for, which run instead on a target that lacks the instruction, or once a loop
/// pass has changed what they compute.
struct Mma {
  std::string instruction;
  Block body;
};

struct Function;

/// Calls another function, outside any loop. The lists are in the order of the callee's own.
struct Invoke {
  std::shared_ptr<const Function> callee;
  std::vector<Buffer> buffers;
  std::vector<Dim> sizes;
};

struct Stmt {
  std::variant<Store, For, If, Allocate, Bind, Prefetch, Barrier, Invoke, Subnormals, Mma> form;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&form);
  }
};

/// A function's parameter as its caller sees it: a tensor, or the value of `size`.
struct Parameter {
  std::string name;
  Type type;
  bool is_output = false;
  std::optional<Symbol> size = {};
};

/// Loops over `buffers`, none of which overlap if one is written, given the values of `sizes`.
struct Function {
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<Symbol> sizes;
  Block body;
  /// Its tensors are in the order of `buffers`. Their axes give the sizes that are not listed.
  std::vector<Parameter> parameters = {};
};

/// Calls `visitor` for each statement, outer ones first. It may change them.
void visit(Block& block, const std::function<void(Stmt&)>& visitor);

/// Substitutes in every index and extent.
[[nodiscard]] Block substitute(Block block, const Substitution& values);

/// For reading. Its form may change.
[[nodiscard]] std::string to_string(const Function& function);

}  // namespace cinter::loop
