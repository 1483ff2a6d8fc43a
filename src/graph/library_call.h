#pragma once

#include <span>

#include "graph/program.h"
#include "host/library_call.h"

namespace cinter {

/// What `call` computes, in primitives. Operands or a `result` that no library takes are an error.
[[nodiscard]] Program meaning_of(const LibraryCall& call, std::span<const Type> operands,
                                 DType result, const std::string& source = {});

/// The same for a node, unless it is no such call.
[[nodiscard]] Region library_body(const Program& program, const Node& node);

}  // namespace cinter
