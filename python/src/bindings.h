#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/dim.h"
#include "base/scalar_op.h"
#include "cinter/cinter.h"
#include "interpreter.h"

/// What every file of bindings needs: how the library's small values look in Python.
namespace cinter::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_sizes(nb::module_& core);
void bind_devices(nb::module_& core);
void bind_programs(nb::module_& core, nb::module_& ops);
void bind_values(nb::module_& core, nb::module_& ops);
void bind_ops(nb::module_& ops);
void bind_models(nb::module_& core);
void bind_checks(nb::module_& core);
void bind_pickles();
void bind_loading(nb::module_& core);
void bind_weights(nb::module_& core);
void bind_kernels(nb::module_& te);
void bind_functions(nb::module_& te);
void bind_engine(nb::module_& core);
void bind_registry(nb::module_& core);

/// Python's `Dim`, and its subclass `Symbol`. A constant is an int there.
struct DimObject {
  Dim dim;
};
struct SymbolObject : DimObject {
  explicit SymbolObject(const Symbol& symbol) : DimObject{symbol}, symbol(symbol) {}

  Symbol symbol;
};

/// `==` or `!=` of two sizes or indices. In a kernel it compares their values, and as a Python bool
/// their canonical forms.
struct Comparison : loop::Expr {
  bool of_forms;
};

/// `number` as a `dtype`. A float may round, and any other dtype must hold it exactly.
[[nodiscard]] Scalar exactly(const Scalar& number, DType dtype);

[[nodiscard]] ScalarOp scalar_op(std::string_view name);

/// What a rule gave in place of `old`, which None keeps.
[[nodiscard]] loop::Expr replacement(const loop::Expr& old, nb::handle given);

/// Refuses a function without parameters, as the kernel that a loop pass is given is.
[[nodiscard]] loop::Function with_parameters(loop::Function function);

/// The enumerator whose place `given` has among `names`.
template <class Enum>
Enum choice(std::string_view role, std::string_view given,
            std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, given);
  if (found == names.end())
    fail("there is no {} '{}': choose from '{}'", role, given, fmt::join(names, "', '"));
  return static_cast<Enum>(found - names.begin());
}

/// A lone item may stand for a list of one.
template <class T>
using OneOrMany = std::variant<T, std::vector<T>>;

template <class T>
std::vector<T> as_list(const OneOrMany<T>& items) {
  const T* one = std::get_if<T>(&items);
  return one ? std::vector<T>{*one} : std::get<1>(items);
}

template <class T>
nb::tuple as_tuple(const std::vector<T>& items) {
  return nb::tuple(nb::cast(items));
}

/// A type caster, made of `Self::read` and `Self::write`. What `read` refuses is a TypeError.
template <class T, class Self>
struct Converter {
  using Value = T;
  template <class U>
  using Cast = nb::detail::movable_cast_t<U>;

  // NOLINTNEXTLINE(readability-identifier-naming): nanobind's name.
  template <class U>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator T*() { return &*value; }
  explicit operator T&() { return *value; }
  explicit operator T&&() { return std::move(*value); }

  bool from_python(nb::handle given, std::uint32_t, nb::detail::cleanup_list*) noexcept {
    try {
      value = given.is_none() ? std::nullopt : Self::read(given);
    } catch (const std::exception&) {
      return false;
    }
    return value.has_value();
  }
  static nb::handle from_cpp(const T& x, nb::rv_policy, nb::detail::cleanup_list*) noexcept {
    try {
      return Self::write(x).release();
    } catch (const std::exception&) {
      return {};
    }
  }

  std::optional<T> value;

 private:
  friend Self;
  Converter() = default;
};

}  // namespace cinter::python

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
namespace nanobind::detail {

template <>
struct type_caster<cinter::DType>
    : cinter::python::Converter<cinter::DType, type_caster<cinter::DType>> {
  static constexpr auto Name = io_name("numpy.typing.DTypeLike", "numpy.dtype");
  static std::optional<Value> read(handle x) { return cinter::python::dtype_from(x); }
  static object write(Value x) { return cinter::python::to_numpy(x); }
};

template <>
struct type_caster<cinter::Scalar>
    : cinter::python::Converter<cinter::Scalar, type_caster<cinter::Scalar>> {
  static constexpr auto Name = const_name("float");
  static std::optional<Value> read(handle x) { return cinter::python::number_from(x); }
  static object write(const Value& x) {
    if (is_float(x.dtype())) return cast(x.to_double());
    return is_signed(x.dtype()) ? cast(x.to_int()) : cast(x.bits());
  }
};

template <>
struct type_caster<cinter::Symbol>
    : cinter::python::Converter<cinter::Symbol, type_caster<cinter::Symbol>> {
  using Object = cinter::python::SymbolObject;
  static constexpr auto Name = const_name<Object>();
  static std::optional<Value> read(handle x) {
    return isinstance<Object>(x) ? std::optional(cast<const Object&>(x).symbol) : std::nullopt;
  }
  static object write(const Value& x) { return cast(Object(x)); }
};

template <>
struct type_caster<cinter::Dim> : cinter::python::Converter<cinter::Dim, type_caster<cinter::Dim>> {
  using Object = cinter::python::DimObject;
  static constexpr auto Name = const_name("int | ") + const_name<Object>();
  static std::optional<Value> read(handle x) {
    if (isinstance<Object>(x)) return cast<const Object&>(x).dim;
    const std::optional<cinter::Scalar> number = cinter::python::number_from(x);
    if (!number || number->dtype() != cinter::DType::kI64) return std::nullopt;
    return number->to_int();
  }
  static object write(const Value& x) {
    if (x.is_constant()) return cast(x.value());
    const std::optional<cinter::Symbol> symbol = as_symbol(x);
    return symbol ? cast(*symbol) : cast(Object{x});
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
