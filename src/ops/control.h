#pragma once

#include <functional>
#include <map>
#include <vector>

#include "cinter/builder.h"

/// Branches and loops, whose bodies are written like any other composite op.
namespace cinter::ops {

using Values = std::vector<Value>;

/// A region under construction.
class Body {
 public:
  explicit Body(const Builder& outer) { builder_.set_source(outer.source()); }

  [[nodiscard]] Builder& builder() { return builder_; }
  /// Makes a value of the enclosing program available in this region. Weights stay constants, so
  /// that they can still be folded and packed.
  Value capture(Value outer);
  /// The slice of an outer value at index `iteration` of `axis`, in a loop along that axis.
  Value row(Value outer, Value iteration, int axis = 0);
  /// The captured outer values, which correspond to the region's last inputs.
  [[nodiscard]] const Values& captured() const { return captured_; }
  [[nodiscard]] Program finish(const Values& results);

 private:
  Builder builder_;
  std::map<ValueId, Value> known_;
  Values captured_;
};

using Branch = std::function<Values(Body&)>;

/// The branches must agree in dtypes and ranks. Where their sizes differ, the result gets a new
/// symbolic size.
[[nodiscard]] Values choose(Value condition, const Branch& then, const Branch& otherwise);

/// The results of one iteration of a loop.
struct Iteration {
  Values carried;
  Values rows = {};  ///< Scan outputs: each is stacked over the iterations.
  Value more = {};   ///< If present and false, this iteration is the last.
};
/// `index` counts the iterations, as an i64.
using Step = std::function<Iteration(Body&, Value index, const Values& carried)>;

/// Returns the final loop-carried values, then the stacked scan outputs. There are at most `limit`
/// iterations, and none unless `start` is true; one of those two may be absent. If a carried value
/// changes its size, `step` is called again to build a body in which that size is symbolic.
[[nodiscard]] Values repeat(Value limit, Value start, const Values& initial, const Step& step);
/// Runs exactly `count` iterations, so that is the length of each scan output.
[[nodiscard]] Values repeat(Builder& builder, const Dim& count, const Values& initial,
                            const Step& step);

}  // namespace cinter::ops
