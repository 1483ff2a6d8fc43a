#pragma once

#include <map>
#include <set>
#include <string>

#include "import/common/site.h"
#include "import/paddle/description.h"

namespace cinter::paddle_import {

using importing::Site;
using ops::Values;

/// What all the scopes of one import share.
struct Context {
  const Description& program;
  const std::set<std::string>& read;  ///< The variables that anything reads.
  int64_t converted = 0;
};

/// What the variables hold, in the whole program or in one region of it. A write to a variable of
/// an outer scope stays in this one, until the op that has the region passes it on.
class Scope {
 public:
  Scope(Context& context, Site& site) : context_(context), site_(site) {}
  Scope(Scope& outer, Site& site) : context_(outer.context_), site_(site), outer_(&outer) {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] Site& site() const { return site_; }

  void run(const Block& block);

  void define(const std::string& variable, Values values);
  [[nodiscard]] bool has(const std::string& variable) const;
  [[nodiscard]] bool is_array(const std::string& variable) const {
    return context_.program.arrays.contains(variable);
  }
  /// All that these hold, in order.
  [[nodiscard]] Values tensors(const Names& variables) const;
  /// Of a variable that holds just one.
  Value tensor(const std::string& variable) const;

  /// Calls each value by the variable that now holds it.
  void name_values() const;

 private:
  void convert(const Operation& op);
  void store(const Names& variables, Values values);

  Context& context_;
  Site& site_;
  const Scope* outer_ = nullptr;
  std::map<std::string, Values> variables_;
};

}  // namespace cinter::paddle_import
