#pragma once

namespace conformer {

/// The command `cinter-conformer`. It gives the exit status.
int main(int argc, const char* const* argv);

}  // namespace conformer
