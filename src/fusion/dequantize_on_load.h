#pragma once

#include "graph/program.h"

/// A value is *widened* if views and a little arithmetic make it from a far smaller one of a
/// narrower dtype, as a weight is dequantised. A matmul or a gather makes it as it reads, and it
/// is never in memory.
namespace cinter::fusion {

[[nodiscard]] bool is_dequantized_on_load(const Program& program, ValueId value);

/// Whether `part` is on the way from that smaller value to one of `size` elements.
[[nodiscard]] bool is_widened_part(const Program& program, ValueId part, int64_t size);

/// Whether `node` casts to a dtype of more bytes.
[[nodiscard]] bool widens(const Program& program, const Node& node);

/// Whether `node` is a matmul or a gather, and this is the operand that it would widen.
[[nodiscard]] bool can_dequantize_on_load(const Program& program, const Node& node,
                                          std::size_t operand);

}  // namespace cinter::fusion
