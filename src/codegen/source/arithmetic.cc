#include "codegen/source/arithmetic.h"

#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "codegen/source/ptx.h"

namespace cinter::source_backend {
namespace {

using enum DType;
using enum ScalarOp;

// ---- Ops ----

/// The helper `op_dtype(a, b)`, which returns `formula`.
Helper op_helper(ScalarOp op, DType dtype, std::string_view formula) {
  const std::string type = type_name(dtype);
  return {info(op).compares ? "bool" : type, fmt::format("{}_{}", info(op).name, name_of(dtype)),
          info(op).arity == 1 ? type + " a" : fmt::format("{0} a, {0} b", type),
          fmt::format("return {};", formula)};
}

Code float_op(Prelude& prelude, ScalarOp op, DType dtype, const std::vector<Code>& x) {
  const auto infix = [&](std::string_view sign) {
    return Code{fmt::format("{} {} {}", x[0].enclosed(), sign, x[1].enclosed()), true};
  };
  const auto libm = [&](const std::string& name) { return prelude.call_math(name, dtype, x); };
  switch (op) {
    case kNeg: return {"-" + x[0].enclosed(), true};
    case kAbs: return libm("fabs");
    case kFloor: return libm("floor");
    case kCeil: return libm("ceil");
    case kRound: return libm("nearbyint");
    case kSqrt: return libm("sqrt");
    case kFma: return libm("fma");
    case kAdd: return infix("+");
    case kSub: return infix("-");
    case kMul: return infix("*");
    case kDiv: return infix("/");
    // Not fmin and fmax, which drop a NaN.
    case kMin: return prelude.call(op_helper(op, dtype, "a < b || a != a ? a : b"), x);
    case kMax: return prelude.call(op_helper(op, dtype, "a > b || a != a ? a : b"), x);
    case kEqual: return infix("==");
    case kNotEqual: return infix("!=");
    case kLess: return infix("<");
    case kLessEqual: return infix("<=");
    default: internal_error(fmt::format("{} on floats was not legalised", info(op).name));
  }
}

/// Over `a` and `b`. Every integer op is a helper, whose prototype undoes C's promotions.
std::string integer_formula(ScalarOp op, DType dtype) {
  // Only unsigned arithmetic wraps, and only in a type too wide to be promoted to int.
  const std::string wide = type_name(info(dtype).bits == 64 ? kU64 : kU32);
  const auto wrapping = [&](std::string_view a, std::string_view sign, std::string_view b) {
    return fmt::format("({0})(({1}){2} {3} ({1}){4})", type_name(dtype), wide, a, sign, b);
  };
  switch (op) {
    case kNeg: return wrapping("0", "-", "a");
    case kAbs: return is_signed(dtype) ? "a < 0 ? " + wrapping("0", "-", "a") + " : a" : "a";
    case kNot: return dtype == kBool ? "!a" : "~a";
    case kAdd: return wrapping("a", "+", "b");
    case kSub: return wrapping("a", "-", "b");
    case kMul: return wrapping("a", "*", "b");
    case kDiv: return "a / b";
    case kRem: return "a % b";
    case kMin: return "a < b ? a : b";
    case kMax: return "a > b ? a : b";
    case kAnd: return "a & b";
    case kOr: return "a | b";
    case kXor: return "a ^ b";
    case kShiftLeft: return wrapping("a", "<<", "b");
    case kShiftRight: return "a >> b";
    case kEqual: return "a == b";
    case kNotEqual: return "a != b";
    case kLess: return "a < b";
    case kLessEqual: return "a <= b";
    default: internal_error(fmt::format("{} does not take integers", info(op).name));
  }
}

// ---- Casts ----

Helper cast_helper(DType from, DType to, std::string_view body) {
  return {type_name(to), fmt::format("{}_from_{}", name_of(to), name_of(from)),
          type_name(from) + " a", std::string(body)};
}

constexpr std::string_view kWidenHalf = R"(const uint32_t rest = a & 0x7fffu;
  union { float value; uint32_t bits; } x;
  if (rest < 0x400u) x.value = (float)rest * 0x1p-24f;  // Subnormal.
  else x.bits = (rest << 13) + (rest < 0x7c00u ? 0x38000000u : 0x70000000u);
  x.bits |= (uint32_t)(a & 0x8000u) << 16;
  return x.value;)";

constexpr std::string_view kRoundToHalf = R"(const union { float value; uint32_t bits; } x = {a};
  const uint32_t rest = x.bits & 0x7fffffffu;
  uint32_t result;
  if (rest > 0x7f800000u) result = 0x7e00u | (rest >> 13 & 0x3ffu);  // NaN.
  else if (rest >= 0x47800000u) result = 0x7c00u;  // Infinity.
  else if (rest < 0x38800000u) result = (uint32_t)nearbyintf(fabsf(a) * 0x1p24f);  // Subnormal.
  else result = (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13;  // Ties go to even.
  return (uint16_t)((x.bits >> 16 & 0x8000u) | result);)";

/// C leaves a float that is out of an integer's range undefined.
std::string saturate(Prelude& prelude, DType from, DType to) {
  const auto text = [&](const Scalar& value) { return print_constant(prelude, value).text; };
  // The greatest integer may not be a float, but the power of two after it is.
  const double limit = std::ldexp(1, info(to).bits - (is_signed(to) ? 1 : 0));
  return fmt::format(
      "if (a != a) return 0;\n  if (a <= {}) return {};\n  if (a >= {}) return {};\n  return "
      "({})a;",
      text(Scalar::lowest(to).cast(from)), text(Scalar::lowest(to)),
      text(Scalar::from_double(from, limit)), text(Scalar::highest(to)), type_name(to));
}

// ---- Indices ----

Code print_atom(Prelude& prelude, const AtomPtr& atom, DType dtype, const SymbolNamer& name) {
  if (atom->kind == Atom::Kind::kSymbol) return {name(Symbol(atom))};
  const Code a = print_index(prelude, atom->a, dtype, name);
  const Code b = print_index(prelude, atom->b, dtype, name);
  const auto helper = [&](std::string_view word, std::string body) {
    const std::string type = type_name(dtype);
    return prelude.call({type, fmt::format("{}_{}", word, name_of(dtype)),
                         fmt::format("{0} a, {0} b", type), std::move(body)},
                        {a, b});
  };
  if (atom->kind == Atom::Kind::kMin) return print_op(prelude, kMin, dtype, {a, b});
  if (atom->kind == Atom::Kind::kMax) return print_op(prelude, kMax, dtype, {a, b});
  if (atom->kind == Atom::Kind::kBroadcast) return helper("broadcast", "return a == 1 ? b : a;");
  const auto divisor = static_cast<std::uint64_t>(atom->b.offset());
  if (atom->b.is_constant() && std::has_single_bit(divisor))
    return {fmt::format("{} >> {}", a.enclosed(), std::countr_zero(divisor)), true};
  if (atom->b.is_constant() && provably_le(0, atom->a))
    return {fmt::format("{} / {}", a.enclosed(), b.text), true};
  return helper("floor_div", "if (b < 1) return a;\n  return a < 0 ? ~(~a / b) : a / b;");
}

Code number(std::string text) {
  const bool negative = text.starts_with('-');
  return {std::move(text), negative};
}

Code float_constant(Prelude& prelude, const Scalar& value) {
  const bool single = value.dtype() == kF32;
  const double x = value.to_double();
  if (std::isnan(x)) {
    return print_bitcast(prelude, {fmt::format("{:#x}u", value.bits())}, single ? kU32 : kU64,
                         value.dtype());
  }
  if (std::isinf(x))
    return number(fmt::format("{}{}", x < 0 ? "-" : "", single ? "HUGE_VALF" : "HUGE_VAL"));
  // The fewest digits that round to the value.
  std::string digits = single ? fmt::format("{}", static_cast<float>(x)) : fmt::format("{}", x);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return number(single ? digits + "f" : digits);
}

}  // namespace

Code print_constant(Prelude& prelude, const Scalar& value) {
  const StandardFloatMode mode;
  const DType dtype = value.dtype();
  if (dtype == kBool) return {value.bits() != 0 ? "true" : "false"};
  if (dtype == kF32 || dtype == kF64) return float_constant(prelude, value);
  if (is_float(dtype) || is_narrow(dtype)) return {fmt::format("{:#06x}", value.bits())};
  if (dtype == kU32 || dtype == kU64) return {fmt::format("{}u", value.bits())};
  // No signed type holds the literal that would be negated.
  if (value.to_int() == std::numeric_limits<int64_t>::min())
    return {"-9223372036854775807 - 1", true};
  return number(std::to_string(value.to_int()));
}

Code print_op(Prelude& prelude, ScalarOp op, DType dtype, const std::vector<Code>& x) {
  if (op == kSelect)
    return {fmt::format("{} ? {} : {}", x[0].enclosed(), x[1].enclosed(), x[2].enclosed()), true};
  if (is_float(dtype)) return float_op(prelude, op, dtype, x);
  return prelude.call(op_helper(op, dtype, integer_formula(op, dtype)), x);
}

Code print_cast(Prelude& prelude, const Code& x, DType from, DType to) {
  const auto helper = [&](std::string_view body) {
    return prelude.call(cast_helper(from, to, body), {x});
  };
  const bool is_opencl = prelude.dialect.is_opencl;
  if (prelude.dialect.has_ptx && (from == kF16 || to == kF16 || to == kBF16))
    return ptx::convert(prelude, x, from, to);
  if (from == kF16)
    return helper(is_opencl ? "return vload_half(0, (const half *)&a);" : kWidenHalf);
  if (to == kF16) {
    return helper(is_opencl ? "uint16_t x;\n  vstore_half_rte(a, 0, (half *)&x);\n  return x;"
                            : kRoundToHalf);
  }
  if (to == kBool) return {x.enclosed() + " != 0", true};
  if (is_float(from) && !is_float(to)) return helper(saturate(prelude, from, to));
  return {fmt::format("({}){}", type_name(to), x.enclosed())};
}

Code print_bitcast(Prelude& prelude, const Code& x, DType from, DType to) {
  return prelude.call(
      {type_name(to), fmt::format("{}_as_{}", name_of(from), name_of(to)), type_name(from) + " a",
       fmt::format("const union {{ {} from; {} to; }} x = {{a}};\n  return x.to;", type_name(from),
                   type_name(to))},
      {x});
}

Code print_index(Prelude& prelude, const Dim& index, DType dtype, const SymbolNamer& name) {
  if (index.is_constant()) return print_constant(prelude, Scalar::from_int(kI64, index.value()));
  if (const AtomPtr atom = index.as_atom()) return print_atom(prelude, atom, dtype, name);
  std::string text;
  const auto add = [&](int64_t coefficient, std::vector<std::string> factors) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    if (std::abs(coefficient) != 1 || factors.empty())
      factors.insert(factors.begin(), std::to_string(std::abs(coefficient)));
    text += fmt::format("{}", fmt::join(factors, " * "));
  };
  for (const Term& term : index.terms()) {
    std::vector<std::string> factors;
    for (const AtomPtr& atom : term.factors)
      factors.push_back(print_atom(prelude, atom, dtype, name).enclosed());
    add(term.coefficient, std::move(factors));
  }
  if (index.offset() != 0) add(index.offset(), {});
  return {text, true};
}

}  // namespace cinter::source_backend
