#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/dim.h"

namespace cinter {

/// Reads the tokens of `.cir` text on demand. White space and `#` comments may lie between any two.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  [[nodiscard]] bool at_end();
  /// Whether `token` is next. A token that is a word must be the whole of the next word.
  [[nodiscard]] bool sees(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// A label is a word and `=`.
  [[nodiscard]] bool sees_label();
  bool accept_label(std::string_view name);

  /// Letters, digits and underscores. `what` says what the word is for, in case there is none.
  std::string_view word(std::string_view what);
  /// A word that may also hold signs and points, as `-1.5e+3` and `-inf` do.
  std::string_view number();
  std::string quoted();
  Dim dim(const std::function<Symbol(std::string_view)>& find);

  /// Reads items with commas between them, up to and including `close`.
  template <class Item>
  void list_until(std::string_view close, Item&& item) {
    while (!accept(close)) {
      item();
      if (!accept(",") && !sees(close)) unexpected("',' or '" + std::string(close) + "'");
    }
  }

  [[noreturn]] void unexpected(std::string_view expected);

  /// The place that an error would be blamed on: the start of the last token looked at.
  [[nodiscard]] std::size_t mark() const { return mark_; }
  void blame(std::size_t mark) { mark_ = mark; }
  /// The mark, as in "line 3, column 14".
  [[nodiscard]] std::string place() const;

  int64_t filled_bytes = 0;  ///< In the large constants so far that were given by one element.

 private:
  void skip_space();
  std::string_view take_while(bool (*belongs)(char), std::string_view what);

  std::string_view text_;
  std::string_view rest_;
  std::size_t mark_ = 0;
};

[[nodiscard]] bool is_word(std::string_view text);

/// `text` as a token that `Scanner::quoted` reads back, byte for byte.
[[nodiscard]] std::string quote(std::string_view text);

/// The name of a port that has no `as`: its value's name, unless that is a number.
[[nodiscard]] std::string_view implied_port(std::string_view value_name);

}  // namespace cinter
