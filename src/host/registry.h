#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cinter/registry.h"

namespace cinter {

struct HostSymbol {
  void* address = nullptr;
  /// A variable's dtype is the result.
  std::optional<Signature> signature;
  bool is_variable = false;
};

[[nodiscard]] std::optional<HostSymbol> find_symbol(const std::string& name);
/// There being none is an error.
[[nodiscard]] HostSymbol expect_symbol(const std::string& name);
/// Null for the C library's own, which generated C can simply name.
[[nodiscard]] void* registered_address(const std::string& name);
/// Whether `name` is one of the functions of <math.h> that the registry starts with.
[[nodiscard]] bool is_libm(const std::string& name);

/// Refuses a name or dtypes that generated code could not call.
void check_extern(const std::string& name, const Signature& signature);

struct CustomOp {
  /// As a `ShapeRule`, which may also ask for guards.
  std::function<std::vector<Type>(std::span<const Type>, std::vector<Guard>&)> infer;
  HostFunction host;
  /// If there is one, plans launch it rather than call `host`.
  std::shared_ptr<const loop::Function> kernel;
};

/// Whether the runtime itself has this op, so that nobody registered it.
[[nodiscard]] bool is_built_in(std::string_view name);

void add_op(const std::string& name, CustomOp op);
/// Null for an unknown op, and for the built-in ones that have no shape rule.
[[nodiscard]] std::shared_ptr<const CustomOp> find_op(const std::string& name);
[[nodiscard]] std::shared_ptr<const CustomOp> expect_op(const std::string& name);

/// A registered op with no operands, whose u64 is new on each call.
inline constexpr std::string_view kEntropy = "entropy";

}  // namespace cinter
