#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/guard_error.h"
#include "cinter/model.h"

namespace cinter {

/// The zeros that a session starts from.
///
/// A file often names sizes of its state that no feed settles, as in `[batch, 3, past, head_size]`.
/// Each of those starts as 0. Where that breaks a guard, such as `head_size == 64`, the size takes
/// the least value that meets it, and the run starts again.
class FirstState {
 public:
  struct Part {
    TensorInfo input;
    /// The axes along which each run appends. Such a size is a history, which a feed that is too
    /// long must not make up.
    std::set<std::size_t> growing;
  };

  /// `ports` are all the model's inputs, and `feeds` settle the sizes that those name.
  FirstState(std::vector<Part> parts, const std::vector<TensorInfo>& ports,
             const NamedTensors& feeds);

  [[nodiscard]] NamedTensors zeros() const;
  /// False if no size of the state is at fault.
  bool mend(const GuardError& error);

 private:
  std::vector<Part> parts_;
  std::map<std::string, int64_t> sizes_;  ///< By name, whether fed or not.
  std::set<std::string> open_;            ///< Those that are still free to change.
  std::set<std::string> growing_;
  std::size_t changes_left_ = 0;
};

}  // namespace cinter
