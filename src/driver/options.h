#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "cinter/options.h"
#include "graph/program.h"

/// An option either takes effect or is an error. Whoever asked for int8 and silently got float32
/// would conclude that int8 costs no accuracy.
namespace cinter {

/// What an option acts on.
enum class OptionKind : std::uint8_t { kImport, kCompile, kThreads, kRun };

/// Refuses each option of these kinds that is not at its default, with the `reason`.
void refuse_options(const Options& options, std::initializer_list<OptionKind> kinds,
                    std::string_view reason);

/// Refuses an option that the others leave without effect.
void expect_consistent(const Options& options);

/// Whether `program` has a layer that the precision of `options` applies to, even one that is kept.
[[nodiscard]] bool has_layers(const Program& program, const Options& options);

/// As `expect_consistent`, and also refuses a precision that finds no layer in `program`.
void expect_applicable(const Options& options, const Program& program);

}  // namespace cinter
