#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/program.h"

/// The `.cir` format: a program as text.
///
///     symbol n in [1, 512]           # An input's shape may also bring in a name, with any size.
///     input %x: f32[batch, n]        # Its port is called "x".
///     input %p: bool[] as "use/sum"
///     guard n <= batch "rows are too long" from "check"
///     %two = constant(f32[] {2})     # One element fills any shape.
///     %wide = broadcast(%two, [batch, n])
///     %y: f32[batch, n] = mul(%x, %wide) from "encoder/scale"
///     %z = fusion(%y, {
///       input %a: f32[batch, n]
///       %sum = reduce(%a, combiner=add, axes=[1])
///       output %sum
///     })
///     output %z as "sums"
///
/// Attributes follow the operands, in the order of the op's fields or by name, and one that is left
/// out keeps its default. A window is written as `{size=3, stride=2, low=1, high=1}`. A port is
/// named after its value, unless that is a number. Result types are optional, and so are the guards
/// that follow from the ops.
namespace cinter {

struct PrintOptions {
  /// Prints `...` for the elements of large constants. Such text does not parse.
  bool elide_constants = false;
  /// Leaves out every name, and numbers the symbols in the order of `symbols_in`. Programs with the
  /// same anonymous text compute the same thing, once their symbols are paired in that order.
  bool anonymous = false;
  /// If set, receives all but the smallest constants, which the text refers to as `@0`, `@1`, ...
  std::vector<Tensor>* constants = nullptr;
};

/// Text may start with `version N`. Without that line, it is of version 1.
inline constexpr int kTextVersion = 1;

/// Reads text that was printed apart from its `constants`.
[[nodiscard]] Program parse(std::string_view text, std::span<const Tensor> constants);

[[nodiscard]] std::string to_string(const Program& program, PrintOptions options);

/// The symbols of `program` and its regions, in the order in which its text first mentions them.
[[nodiscard]] std::vector<Symbol> symbols_in(const Program& program);

}  // namespace cinter
