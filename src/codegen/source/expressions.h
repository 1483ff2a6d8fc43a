#pragma once

#include <functional>
#include <unordered_map>

#include "codegen/source/prelude.h"
#include "codegen/source/text.h"
#include "loop/expr.h"

namespace cinter::source_backend {

/// Prints the expressions of one kernel. What can't or shouldn't be written inline (a `choose`, a
/// shared subexpression, a long one) goes to `lines` first, as statements that set a variable. So e
/// * e, where e is a shared x + y, prints as `const float t0 = x + y;` and then `t0 * t0`.
class Expressions {
 public:
  Expressions(Prelude& prelude, Names& names, Lines& lines, DType index_dtype)
      : prelude_(prelude), names_(names), lines_(lines), index_dtype_(index_dtype) {}

  /// The value of one statement. Nothing is kept for the next, since a store may come between.
  [[nodiscard]] Code root(const loop::Expr& expr);
  [[nodiscard]] Code index(const Dim& index);
  [[nodiscard]] std::string index_type() const { return type_name(index_dtype_); }
  /// Declares `symbol` in the present block, and prints `body` after it.
  void bind(const Symbol& symbol, const Code& value, const std::function<void()>& body);
  /// Silences the warning, if nothing has used the variable of `thing`.
  void discard_if_unused(const void* thing);

 private:
  Code value(const loop::Expr& expr);
  Code compute(const loop::Expr& expr);
  Code load(const loop::Load& e);
  Code choose(const loop::Expr& expr);
  Code let(const loop::Expr& expr, const Symbol& symbol);
  Code sum(const loop::Expr& term, const Symbol& over);
  void assign_in_block(const std::string& variable, const loop::Expr& expr);

  Prelude& prelude_;
  Names& names_;
  Lines& lines_;
  DType index_dtype_;
  std::unordered_map<const void*, int> uses_;
  std::unordered_map<const void*, Code> known_;  ///< The nodes whose variables are in scope.
};

}  // namespace cinter::source_backend
