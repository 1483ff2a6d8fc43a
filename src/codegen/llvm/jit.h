#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

namespace llvm::orc {
class LLJIT;
}

namespace cinter::llvm_backend {

/// Links compiled objects into this process. Their code lives as long as this does.
class Jit {
 public:
  Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;
  ~Jit();

  /// Resolves the object's undefined symbols among earlier objects, then in the registry, then in
  /// the process. A missing or duplicate symbol is an error, and the object is then not added.
  void add(std::string_view object);
  [[nodiscard]] bool defines(const std::string& name) const { return defined_.contains(name); }
  [[nodiscard]] void* find(const std::string& name);

 private:
  struct State;

  template <class Body>
  auto guarded(const Body& body);
  void add_to(llvm::orc::LLJIT& jit, std::string_view object);

  std::unique_ptr<State> state_;  ///< Null once memory has run out. The code linked so far stays.
  std::set<std::string> defined_;
};

}  // namespace cinter::llvm_backend
