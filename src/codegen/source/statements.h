#pragma once

#include <optional>

#include "codegen/source/expressions.h"
#include "loop/function.h"

namespace cinter::source_backend {

/// Prints the statements of one legalised kernel, in any dialect.
class Statements {
 public:
  /// `scratch` is a pointer to bytes.
  Statements(Prelude& prelude, DType index_dtype, std::string scratch)
      : values(prelude, names, lines, index_dtype),
        prelude_(prelude),
        scratch_(std::move(scratch)) {}

  /// What `function` does for the task that has the number `task`.
  void print_task(const loop::Function& function, const Symbol& task);

  Names names;
  Lines lines;
  Expressions values;

 private:
  void print_task(std::span<const loop::For* const> grid, const Dim& task, const loop::Block& body);
  void print(const loop::Block& block);
  void print(const loop::Store& s);
  void print(const loop::For& s);
  void print(const loop::If& s);
  void print(const loop::Allocate& s);
  void print(const loop::Bind& s);
  void print(const loop::Barrier& s);
  /// It is only a hint, and standard C has no word for it.
  void print(const loop::Prefetch& /*s*/) {}
  /// Standard C has no word for it either, and a GPU takes no longer over a subnormal.
  void print(const loop::Subnormals& s) { print(s.body); }
  void print(const loop::Mma& s);
  static void print(const loop::Invoke& s);
  void print_wide_copy(const loop::For& s);

  Prelude& prelude_;
  std::string scratch_;
  Dim scratch_used_;
  std::optional<Symbol> thread_;
  bool copies_async_ = false;
};

}  // namespace cinter::source_backend
