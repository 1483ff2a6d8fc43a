#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "cinter/error.h"
#include "cli/request.h"

/// Each gives the whole of its standard output, so that one that fails prints nothing there.
namespace cinter::cli {

/// The exit status.
enum Status : std::uint8_t { kSuccess, kMismatch, kBadInput, kOurFault };

[[nodiscard]] inline Status status_of(const Error& error) {
  if (error.kind() == Error::Kind::kMismatch) return kMismatch;
  return error.kind() == Error::Kind::kInternal ? kOurFault : kBadInput;
}

struct Outcome {
  Outcome(std::string text = "", Status status = kSuccess)
      : text(std::move(text)), status(status) {}

  std::string text;
  Status status;
};

[[nodiscard]] Outcome run(const Request& request);
[[nodiscard]] Outcome run_samples(const Request& request);
[[nodiscard]] Outcome check(const Request& request);
[[nodiscard]] Outcome bench(const Request& request);
[[nodiscard]] Outcome tune(const Request& request);
[[nodiscard]] Outcome explain(const Request& request);
[[nodiscard]] Outcome compile(const Request& request);
[[nodiscard]] Outcome inspect(const Request& request);

}  // namespace cinter::cli
