#pragma once

namespace cinter::cli {

/// The `cinter` command. Gives its exit status: 0 on success, 1 for a mismatch, 2 for bad usage or
/// input, and 3 for a fault of ours.
[[nodiscard]] int main(int argc, const char* const* argv);

}  // namespace cinter::cli
