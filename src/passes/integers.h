#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(a * s, b * t)  =>  dot(a, b) * s * t, for short integers a and b that are cast to f32, and
/// scales that are the same for all the terms of a sum. Likewise convolutions. That is how a file
/// of the QDQ form spells an integer product. Requires that no sum can overflow. Changes rounding.
[[nodiscard]] Program multiply_as_integers(const Program& program);

/// Has an i32 product of short integers multiply words of two or four terms, as the target's
/// multiply-add does. Costs a pass over the left operand, which often fuses. Changes no result.
[[nodiscard]] Program multiply_words(const Program& program, const Target& target);

}  // namespace cinter::passes
