#pragma once

#include <cstddef>
#include <span>

namespace cinter {

/// Keeps the process alive when a mapped file is cut short.
///
/// Reading a page that now lies past the end of its file raises SIGBUS, and no check beforehand can
/// rule that out: a writer may truncate the file at any moment. So while a guard lives, a handler
/// puts zeros in the place of its lost pages, and the read goes on. Whoever read them learns of
/// that from `has_tripped`, and throws the result away. Any other SIGBUS goes to the earlier
/// handler.
class TruncationGuard {
 public:
  explicit TruncationGuard(std::span<std::byte> mapped);
  TruncationGuard(const TruncationGuard&) = delete;
  TruncationGuard& operator=(const TruncationGuard&) = delete;
  ~TruncationGuard();

  [[nodiscard]] bool has_tripped() const;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace cinter
