#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "check/judge.h"
#include "driver/runner.h"

namespace cinter::check {

/// Holds what the compiler's graph passes make of a program against the program itself, a layer at
/// a time, by running its shadow (passes/shadow.h).
class RewriteCheck {
 public:
  using Listener = std::function<void(const Finding&, const passes::Subject&)>;

  /// The passes that say what a model means, such as that of its precision, have run on `program`.
  RewriteCheck(const Program& program, Options options, Listener listener);
  RewriteCheck(const RewriteCheck&) = delete;
  RewriteCheck& operator=(const RewriteCheck&) = delete;

  void run(std::span<const Tensor> inputs, Stream* stream) const;

 private:
  void judge(const passes::Subject& stretch, const Evidence& evidence) const;
  /// The first pass after which `stretch` is wrong. Empty if it is right on its own.
  [[nodiscard]] std::string blame(const passes::Subject& stretch, const Evidence& evidence) const;

  Options options_;
  Listener listener_;
  std::vector<passes::Subject> stretches_;
  std::unique_ptr<Runner> shadow_;
};

}  // namespace cinter::check
