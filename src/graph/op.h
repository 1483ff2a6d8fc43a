#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/scalar_op.h"
#include "base/type.h"
#include "cinter/primitives.h"

namespace cinter {

/// How an op's results depend on its operands. Fusion asks this, and never an op's name.
enum class OpKind : std::uint8_t {
  kSource,       ///< No operands.
  kElementwise,  ///< Each element from one of each operand: in the same place, or its scale.
  kBroadcast,    ///< Each element is a copy, and many share one original.
  kInjective,    ///< Each element is a copy of an element that its position selects.
  kReduction,
  kContraction,
  kOpaque,  ///< Runs alone.
};

/// An op's attribute, by name.
template <class T>
struct Field {
  std::string_view name;
  T& value;
};
template <class T>
Field(const char*, T&) -> Field<T>;

/// What passes, the printer and the parser know of a primitive: its name, kind and attributes.
template <class O>
struct Facts;

#define FIELD(member) (Field{#member, o.member})
#define CINTER_OP(Struct, text, op_kind, ...)                                             \
  template <>                                                                             \
  struct Facts<op::Struct> {                                                              \
    static constexpr std::string_view kName = text;                                       \
    static constexpr OpKind kKind = OpKind::op_kind;                                      \
    static auto fields([[maybe_unused]] auto& o) { return std::make_tuple(__VA_ARGS__); } \
  }

CINTER_OP(Constant, "constant", kSource, FIELD(value));
CINTER_OP(Full, "full", kSource, FIELD(value), FIELD(shape));
CINTER_OP(Iota, "iota", kSource, FIELD(count));
CINTER_OP(Size, "size", kSource, FIELD(value));
CINTER_OP(Elementwise, "elementwise", kElementwise, FIELD(op));
CINTER_OP(Cast, "cast", kElementwise, FIELD(dtype), FIELD(implicit));
CINTER_OP(Bitcast, "bitcast", kElementwise, FIELD(dtype));
CINTER_OP(Quantize, "quantize", kElementwise, FIELD(dtype), FIELD(axis), FIELD(block));
CINTER_OP(Dequantize, "dequantize", kElementwise, FIELD(axis), FIELD(block), FIELD(bits));
CINTER_OP(Pack, "pack", kInjective, FIELD(order), FIELD(tiled), FIELD(tiles));
CINTER_OP(Unpack, "unpack", kInjective, FIELD(order), FIELD(tiled), FIELD(tiles), FIELD(shape));
CINTER_OP(Broadcast, "broadcast", kBroadcast, FIELD(shape));
CINTER_OP(Reshape, "reshape", kInjective, FIELD(shape));
CINTER_OP(Transpose, "transpose", kInjective, FIELD(permutation));
CINTER_OP(Slice, "slice", kInjective, FIELD(starts), FIELD(steps), FIELD(shape));
CINTER_OP(Pad, "pad", kInjective, FIELD(low), FIELD(high), FIELD(interior));
CINTER_OP(Concat, "concat", kInjective, FIELD(axis));
CINTER_OP(ConcatInPlace, "concat_in_place", kOpaque, FIELD(axis));
CINTER_OP(Gather, "gather", kInjective, FIELD(axis));
CINTER_OP(Scatter, "scatter", kOpaque, FIELD(axis), FIELD(combiner));
CINTER_OP(Reduce, "reduce", kReduction, FIELD(combiner), FIELD(axes));
CINTER_OP(ReduceTuple, "reduce_tuple", kReduction, FIELD(axes), FIELD(identity), FIELD(combiner));
CINTER_OP(ReduceWindow, "reduce_window", kReduction, FIELD(combiner), FIELD(windows));
CINTER_OP(Scan, "scan", kOpaque, FIELD(combiner), FIELD(axis));
CINTER_OP(Sort, "sort", kOpaque, FIELD(descending));
CINTER_OP(Dot, "dot", kContraction, FIELD(batch_rank), FIELD(accumulator));
CINTER_OP(Convolution, "convolution", kContraction, FIELD(windows), FIELD(groups),
          FIELD(accumulator));
CINTER_OP(MaskedConvolution, "masked_convolution", kReduction, FIELD(windows), FIELD(groups));
CINTER_OP(If, "if", kOpaque, FIELD(then_region), FIELD(else_region), FIELD(varying));
CINTER_OP(While, "while", kOpaque, FIELD(body), FIELD(varying), FIELD(stacked));
CINTER_OP(Append, "append", kOpaque, FIELD(axis), FIELD(length));
CINTER_OP(CustomCall, "custom_call", kOpaque, FIELD(name), FIELD(results));
CINTER_OP(AssertTrue, "assert_true", kOpaque, FIELD(message), FIELD(only_warning));
CINTER_OP(BindSize, "bind_size", kOpaque, FIELD(symbol));
CINTER_OP(Materialize, "materialize", kOpaque);
CINTER_OP(Fusion, "fusion", kOpaque, FIELD(body));

#undef CINTER_OP
#undef FIELD

template <class O>
using FactsOf = Facts<std::remove_cvref_t<O>>;

/// A tuple with a `Field` for each attribute of `o`.
[[nodiscard]] auto fields_of(auto& o) { return FactsOf<decltype(o)>::fields(o); }

[[nodiscard]] OpKind kind_of(const Op& op);
/// Whether an attribute holds a symbolic size, or a region that may.
[[nodiscard]] bool has_symbols(const Op& op);
/// The symbols that have a value from `op` on.
[[nodiscard]] std::vector<Symbol> bound_by(const Op& op);
/// The programs nested in `op`. A combiner is none: it has no sizes, and no pass touches it.
[[nodiscard]] std::vector<Region*> regions_of(Op& op);

}  // namespace cinter
