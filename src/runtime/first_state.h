#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/guard_error.h"
#include "cinter/model.h"

namespace cinter {

/// The zero-filled initial state of a session, such as an empty KV cache.
///
/// A model often has state dimensions that no feed determines, as in `[batch, 3, past, head_size]`.
/// Each of those starts as 0. If that breaks a guard, such as `head_size == 64`, the dimension
/// takes the smallest value that satisfies it, and the run is retried.
class FirstState {
 public:
  struct Part {
    TensorInfo input;
    /// The axes along which each run appends. Such a size is the length of the history, so it must
    /// not be raised just to fit a feed that is too long.
    std::set<std::size_t> growing;
  };

  /// For the state that goes from the output `after` to the input `before`.
  [[nodiscard]] static std::set<std::size_t> growing_axes(const TensorInfo& before,
                                                          const TensorInfo& after);

  /// `ports` are all the model's inputs, and `feeds` settle the sizes that those name.
  FirstState(std::vector<Part> parts, const std::vector<TensorInfo>& ports,
             const NamedTensors& feeds);

  [[nodiscard]] NamedTensors zeros() const;
  /// Changes a size to satisfy the failed guard. Returns false if no size of the state is at fault.
  bool mend(const GuardError& error);

 private:
  std::vector<Part> parts_;
  std::map<std::string, int64_t> sizes_;  ///< By name, whether fed or not.
  std::set<std::string> open_;            ///< Those that are still free to change.
  std::set<std::string> growing_;
  std::size_t changes_left_ = 0;
};

}  // namespace cinter
