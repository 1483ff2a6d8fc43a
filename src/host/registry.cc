#include "host/registry.h"

#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "base/dim_text.h"
#include "base/dtype.h"
#include "base/error.h"
#include "host/assertion.h"
#include "host/entropy.h"
#include "host/library_call.h"
#include "host/sorting.h"
#include "host/suppression.h"

namespace cinter {
namespace {

using Symbols = std::map<std::string, HostSymbol>;

template <class T, class... More>
void add_libm(Symbols& symbols, const char* name, T (*function)(T, More...)) {
  const Signature signature{kDTypeOf<T>, {kDTypeOf<T>, kDTypeOf<More>...}};
  symbols[name] = {reinterpret_cast<void*>(function), signature};
}

const Symbols& libm() {
  static const Symbols symbols = [] {
    Symbols all;
#define UNARY(x) add_libm<double>(all, #x, ::x), add_libm<float>(all, #x "f", ::x##f)
#define BINARY(x) \
  add_libm<double, double>(all, #x, ::x), add_libm<float, float>(all, #x "f", ::x##f)
    UNARY(sin), UNARY(cos), UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan), BINARY(atan2);
    UNARY(sinh), UNARY(cosh), UNARY(tanh), UNARY(asinh), UNARY(acosh), UNARY(atanh);
    UNARY(exp), UNARY(exp2), UNARY(expm1), UNARY(log), UNARY(log2), UNARY(log10), UNARY(log1p);
    UNARY(sqrt), UNARY(cbrt), BINARY(pow), BINARY(hypot), UNARY(erf), UNARY(erfc), UNARY(tgamma);
    UNARY(fabs), UNARY(floor), UNARY(ceil), UNARY(trunc), UNARY(round), UNARY(nearbyint);
    BINARY(fmod), BINARY(remainder), BINARY(copysign), BINARY(fmin), BINARY(fmax);
#undef UNARY
#undef BINARY
    return all;
  }();
  return symbols;
}

CustomOp entropy() {
  const auto infer = [](std::span<const Type> /*operands*/, std::vector<Guard>& /*guards*/) {
    return std::vector<Type>{{DType::kU64, {}}};
  };
  const auto draw = [](std::span<const Tensor> /*operands*/, std::span<const Tensor> results) {
    results[0].elements<std::uint64_t>()[0] = draw_entropy();
  };
  return {infer, draw, nullptr};
}

struct Registry {
  std::mutex mutex;
  Symbols symbols;
  std::map<std::string, std::shared_ptr<const CustomOp>> ops = {
      {std::string(kEntropy), std::make_shared<const CustomOp>(entropy())},
      {std::string(kLeast), std::make_shared<const CustomOp>(partial_sort(false))},
      {std::string(kGreatest), std::make_shared<const CustomOp>(partial_sort(true))}};
};

/// It is never destroyed, since what it holds may belong to an interpreter that ends first.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void add_symbol(const std::string& name, HostSymbol symbol) {
  check_extern(name, symbol.signature.value_or(Signature()));
  if (symbol.address == nullptr) fail("can't register '{}': its address is null", name);
  // The compiler's own kernels call these by name.
  if (libm().contains(name)) fail("can't register '{}': the C library has that name", name);
  const std::lock_guard lock(registry().mutex);
  registry().symbols[name] = std::move(symbol);
}

}  // namespace

Argument::Argument(const Tensor& tensor)
    : Argument(
          BufferDescriptor{tensor.data(), tensor.shape().data(), tensor.rank(), tensor.dtype()}) {
  if (tensor.device()) fail("a packed argument must be in host memory");
}

void register_function(const std::string& name, void* address, std::optional<Signature> signature) {
  add_symbol(name, {address, std::move(signature)});
}

void register_variable(const std::string& name, void* address, DType dtype) {
  add_symbol(name, {address, Signature{dtype, {}}, true});
}

std::optional<HostSymbol> find_symbol(const std::string& name) {
  if (is_libm(name)) return libm().at(name);
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().symbols.find(name);
  return found == registry().symbols.end() ? std::nullopt : std::optional(found->second);
}

HostSymbol expect_symbol(const std::string& name) {
  const std::optional<HostSymbol> symbol = find_symbol(name);
  if (!symbol) fail("there is no symbol '{}': register it, or link what defines it first", name);
  return *symbol;
}

void* registered_address(const std::string& name) {
  return is_libm(name) ? nullptr : find_symbol(name).value_or(HostSymbol()).address;
}

bool is_libm(const std::string& name) { return libm().contains(name); }

void check_extern(const std::string& name, const Signature& signature) {
  if (!is_identifier(name)) fail("'{}' is not a C identifier", name);
  std::vector<DType> dtypes = signature.parameters;
  dtypes.push_back(signature.result);
  for (const DType dtype : dtypes) {
    if (info(dtype).bits < 32)
      fail("'{}' can't have a {}: it takes numbers of 32 or 64 bits", name, name_of(dtype));
  }
}

void register_op(const std::string& name, ShapeRule rule, HostFunction function) {
  if (!rule || !function) fail("the op '{}' needs a shape rule and a function", name);
  const auto infer = [rule = std::move(rule)](std::span<const Type> operands, std::vector<Guard>&) {
    return rule(operands);
  };
  add_op(name, {infer, std::move(function), nullptr});
}

void register_op(const std::string& name, ShapeRule rule, PackedFunction function) {
  const auto pack = [function](std::span<const Tensor> operands, std::span<const Tensor> results) {
    std::vector<Argument> arguments(operands.begin(), operands.end());
    arguments.insert(arguments.end(), results.begin(), results.end());
    function(arguments.data(), static_cast<std::int32_t>(arguments.size()));
  };
  register_op(name, std::move(rule), function ? HostFunction(pack) : nullptr);
}

bool is_built_in(std::string_view name) {
  return name == "nonzero" || name == "sort" || name == "sort_descending" ||
         LibraryCall::named(name) || name == kAssertTrue || name == kSuppress || name == kEntropy ||
         name == kLeast || name == kGreatest;
}

void add_op(const std::string& name, CustomOp op) {
  if (is_built_in(name)) fail("can't register the op '{}': it is built in", name);
  auto entry = std::make_shared<const CustomOp>(std::move(op));
  const std::lock_guard lock(registry().mutex);
  // What this replaces is destroyed after the lock is released.
  registry().ops[name].swap(entry);
}

std::shared_ptr<const CustomOp> find_op(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : found->second;
}

std::shared_ptr<const CustomOp> expect_op(const std::string& name) {
  std::shared_ptr<const CustomOp> op = find_op(name);
  if (!op) fail("there is no custom op '{}': register it first", name);
  return op;
}

}  // namespace cinter
