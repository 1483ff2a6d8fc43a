#include "base/signature.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/dim_simplify.h"
#include "base/error.h"
#include "base/guard_error.h"
#include "base/tensor.h"

namespace cinter {
namespace {

/// Where the symbols of `dim` got their values, as in "; n = 3 is axis 0 of input 'x'".
std::string origins(std::span<const Symbol> symbols, const Bindings& bindings,
                    std::span<const Port> inputs) {
  std::string text;
  for (const Symbol& symbol : symbols) {
    text += fmt::format("; {} = {}", symbol.name(), bindings.at(symbol));
    for (const Port& input : inputs) {
      const auto axis = std::ranges::find(input.type.shape, Dim(symbol));
      if (axis == input.type.shape.end()) continue;
      text += fmt::format(" is axis {} of input '{}'", axis - input.type.shape.begin(), input.name);
      break;
    }
  }
  return text;
}

/// As in "inputs 'x' [2, 3] and 'y' [4] disagree: ", for those that give `symbols` their values.
std::string inputs_at_fault(std::span<const Symbol> symbols, const Bindings& bindings,
                            std::span<const Port> inputs) {
  std::vector<std::string> names;
  for (const Port& input : inputs) {
    const auto is_first_to_have = [&](const Symbol& symbol) {
      const auto has = [&](const Port& x) {
        return std::ranges::count(x.type.shape, Dim(symbol)) > 0;
      };
      return std::to_address(std::ranges::find_if(inputs, has)) == &input;
    };
    if (std::ranges::none_of(symbols, is_first_to_have)) continue;
    const auto is_known = [&](const Dim& size) { return is_decided(size, bindings); };
    names.push_back(std::ranges::all_of(input.type.shape, is_known)
                        ? fmt::format("'{}' [{}]", input.name,
                                      fmt::join(evaluate(input.type.shape, bindings), ", "))
                        : fmt::format("'{}'", input.name));
  }
  if (names.size() < 2)
    return names.empty() ? "" : fmt::format("input {} does not fit: ", names[0]);
  return fmt::format("inputs {} and {} disagree: ", fmt::join(names.begin(), names.end() - 1, ", "),
                     names.back());
}

[[noreturn]] void reject(const Port& input, const Tensor& tensor, std::string_view why) {
  fail("input '{}': expected {}, got {}: {}", input.name, to_string(input.type),
       describe(tensor.dtype(), tensor.shape()), why);
}

}  // namespace

std::string_view name_of(Guard::Relation relation) {
  switch (relation) {
    case Guard::Relation::kEqual: return "==";
    case Guard::Relation::kAtMost: return "<=";
    case Guard::Relation::kBroadcastsTo: return "broadcasts_to";
  }
  internal_error("unknown relation");
}

Bindings bind_inputs(std::span<const Port> inputs, std::span<const Tensor> tensors) {
  if (inputs.size() != tensors.size()) {
    fail("expected {} inputs, got {}", inputs.size(), tensors.size());
  }
  Bindings bindings;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Type& type = inputs[i].type;
    const Tensor& tensor = tensors[i];
    if (tensor.dtype() != type.dtype) {
      reject(inputs[i], tensor,
             fmt::format("the dtype is {}, not {}", info(tensor.dtype()).numpy_name,
                         info(type.dtype).numpy_name));
    }
    if (tensor.rank() != type.rank()) {
      reject(inputs[i], tensor, fmt::format("the rank is {}, not {}", tensor.rank(), type.rank()));
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      const std::optional<Symbol> symbol = as_symbol(type.shape[axis]);
      if (!symbol) continue;
      const int64_t size = tensor.shape()[axis];
      if (const auto [lo, hi] = symbol->range(); size < lo || size > hi) {
        reject(inputs[i], tensor, fmt::format("axis {} must be from {} to {}", axis, lo, hi));
      }
      bindings.emplace(*symbol, size);
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < inputs[i].type.rank(); ++axis) {
      const Dim& dim = inputs[i].type.shape[axis];
      const int64_t expected = evaluate(dim, bindings);
      if (expected == tensors[i].shape()[axis]) continue;
      const std::string why = fmt::format("axis {} is {}, not {}{}", axis, tensors[i].shape()[axis],
                                          expected, origins(symbols_in(dim), bindings, inputs));
      const auto has_it = [&](const Port& x) { return std::ranges::count(x.type.shape, dim) > 0; };
      const std::size_t first = std::ranges::find_if(inputs, has_it) - inputs.begin();
      if (dim.is_constant() || first == i) reject(inputs[i], tensors[i], why);
      with_context(fmt::format("inputs '{}' [{}] and '{}' [{}] disagree", inputs[first].name,
                               fmt::join(tensors[first].shape(), ", "), inputs[i].name,
                               fmt::join(tensors[i].shape(), ", ")),
                   [&] { reject(inputs[i], tensors[i], why); });
    }
  }
  return bindings;
}

bool fits(std::span<const Port> inputs, std::span<const Tensor> tensors) {
  Bindings sizes;
  const auto has_size = [&](const Dim& dim, int64_t size) {
    const std::optional<Symbol> symbol = as_symbol(dim);
    return symbol ? sizes.emplace(*symbol, size).first->second == size
                  : !dim.is_constant() || dim == size;
  };
  return std::ranges::equal(inputs, tensors, [&](const Port& input, const Tensor& tensor) {
    return input.type.dtype == tensor.dtype() &&
           std::ranges::equal(input.type.shape, tensor.shape(), has_size);
  });
}

Substitution match_sizes(std::span<const Port> parameters, std::span<const Type> arguments,
                         std::vector<Guard>& guards, Substitution known) {
  if (parameters.size() != arguments.size()) {
    fail("expected {} operands, got {}", parameters.size(), arguments.size());
  }
  const auto mismatch = [&](std::size_t i) {
    return fmt::format("'{}' must be {}, but is {}", parameters[i].name,
                       to_string(parameters[i].type), to_string(arguments[i]));
  };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Type& type = parameters[i].type;
    if (type.dtype != arguments[i].dtype || type.rank() != arguments[i].rank())
      fail("{}", mismatch(i));
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (const auto symbol = as_symbol(type.shape[axis]))
        known.emplace(*symbol, arguments[i].shape[axis]);
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    for (int axis = 0; axis < arguments[i].rank(); ++axis) {
      guards.push_back({substitute(parameters[i].type.shape[axis], known), Guard::Relation::kEqual,
                        arguments[i].shape[axis], mismatch(i), ""});
    }
  }
  for (const auto& [symbol, size] : known) {
    const std::string what = fmt::format("'{}' is out of its range", symbol.name());
    guards.push_back({symbol.range().lo, Guard::Relation::kAtMost, size, what, ""});
    guards.push_back({size, Guard::Relation::kAtMost, symbol.range().hi, what, ""});
  }
  std::erase_if(guards, [](const Guard& guard) {
    const Verdict verdict = judge(guard);
    if (verdict == Verdict::kNever) fail("{}", guard.what);
    return verdict == Verdict::kAlways;
  });
  return known;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const std::less<const std::byte*> before;
  return a.device() == b.device() && a.bytes() > 0 && b.bytes() > 0 &&
         before(a.data(), b.data() + b.bytes()) && before(b.data(), a.data() + a.bytes());
}

void expect_output_buffer(std::string_view name, DType dtype, std::span<const int64_t> shape,
                          const Tensor& buffer) {
  if (buffer.dtype() == dtype && std::ranges::equal(buffer.shape(), shape)) return;
  fail("output '{}' is {}, but its buffer is {}", name, describe(dtype, shape),
       describe(buffer.dtype(), buffer.shape()));
}

Verdict judge(const Guard& guard) {
  const Dim& lhs = guard.lhs;
  const Dim& rhs = guard.rhs;
  if (guard.relation == Guard::Relation::kAtMost) {
    if (provably_le(lhs, rhs) || provably_le(0, simplified(rhs - lhs))) return Verdict::kAlways;
    return provably_le(rhs + 1, lhs) ? Verdict::kNever : Verdict::kSometimes;
  }
  const bool broadcasts = guard.relation == Guard::Relation::kBroadcastsTo;
  if (lhs == rhs || (broadcasts && lhs == 1)) return Verdict::kAlways;
  if (simplified(lhs - rhs) == 0) return Verdict::kAlways;
  return may_be(lhs - rhs, 0) || (broadcasts && may_be(lhs, 1)) ? Verdict::kSometimes
                                                                : Verdict::kNever;
}

bool is_decided(const Dim& size, const Bindings& bindings) {
  return std::ranges::all_of(symbols_in(size),
                             [&](const Symbol& symbol) { return bindings.contains(symbol); });
}

bool is_decided(const Guard& guard, const Bindings& bindings) {
  return is_decided(guard.lhs, bindings) && is_decided(guard.rhs, bindings);
}

bool holds(const Guard& guard, const Bindings& bindings) {
  const int64_t lhs = evaluate(guard.lhs, bindings);
  const int64_t rhs = evaluate(guard.rhs, bindings);
  switch (guard.relation) {
    case Guard::Relation::kEqual: return lhs == rhs;
    case Guard::Relation::kAtMost: return lhs <= rhs;
    case Guard::Relation::kBroadcastsTo: return lhs == 1 || lhs == rhs;
  }
  internal_error("unknown relation");
}

void enforce(const Guard& guard, const Bindings& bindings, std::span<const Port> inputs) {
  if (holds(guard, bindings)) return;
  std::vector<Symbol> symbols = symbols_in(guard.lhs);
  for (const Symbol& symbol : symbols_in(guard.rhs)) {
    if (!depends_on(guard.lhs, symbol)) symbols.push_back(symbol);
  }
  const std::string message = fmt::format(
      "{}{}{}: needs {} {} {}, got {} and {}{}", inputs_at_fault(symbols, bindings, inputs),
      guard.source.empty() ? "" : fmt::format("node '{}': ", guard.source), guard.what,
      to_string(guard.lhs), name_of(guard.relation), to_string(guard.rhs),
      evaluate(guard.lhs, bindings), evaluate(guard.rhs, bindings),
      origins(symbols, bindings, inputs));
  throw GuardError(message, guard, bindings);
}

}  // namespace cinter
