#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "cinter/builder.h"

/// What texts of release 08fda7e may hold, and the IR now says otherwise.
namespace cinter::version_1 {

/// "dot_pairs" multiplied the two i16 halves of i32 words, and summed the products. "dot_quads" did
/// so with four u8 of the left word and four i8 of the right. Each was an elementwise op, and the
/// attribute `multiply` of a dot or convolution. Gives the number of those parts, for such a name.
[[nodiscard]] std::optional<int> parts_in(std::string_view name);

/// The sum of `multiply` over each of the `parts` of two operands' words.
[[nodiscard]] Value multiply_parts(const Op& multiply, std::span<const Value> operands, int parts);

/// An append with the attribute `spare` bound that symbol, to 0 in any plain run, and its result
/// was so much longer.
[[nodiscard]] Value append_with_room(const op::Append& append, std::span<const Value> operands,
                                     const Symbol& spare, Builder& builder);

}  // namespace cinter::version_1
