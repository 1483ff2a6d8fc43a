#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "check/judge.h"
#include "driver/runner.h"

namespace cinter::check {

/// Checks the compiler's graph passes, a layer at a time, by running the shadow program
/// (passes/shadow.h), which computes each subgraph with and without them.
class RewriteCheck {
 public:
  using Listener = std::function<void(const Finding&, const passes::Subject&)>;

  /// The passes that are meant to change results, such as lowering the precision, must already have
  /// run on `program`.
  RewriteCheck(const Program& program, Options options, Listener listener);
  RewriteCheck(const RewriteCheck&) = delete;
  RewriteCheck& operator=(const RewriteCheck&) = delete;

  void run(std::span<const Tensor> inputs, Stream* stream) const;

 private:
  void judge(const passes::Subject& subgraph, const Evidence& evidence) const;
  /// The first pass after which `subgraph` is wrong. Empty if it is right when compiled alone.
  [[nodiscard]] std::string blame(const passes::Subject& subgraph, const Evidence& evidence) const;

  Options options_;
  Listener listener_;
  std::vector<passes::Subject> subgraphs_;
  std::unique_ptr<Runner> shadow_;
};

}  // namespace cinter::check
