#pragma once

#include <string_view>

#include "base/clock.h"
#include "base/watch.h"

namespace cinter {

/// Redraws a bar on standard error, if that is a terminal. A `share` of 1 ends its line.
void draw_progress(std::string_view label, double share);

/// Erases the bar, to make room for a message.
void clear_progress();

/// While it lives, this thread's checkpoints draw a bar for work that has taken over a second, with
/// the seconds so far. Of several, the innermost that has taken so long is drawn. It leaves nothing
/// on the screen.
class Progress {
 public:
  explicit Progress(std::string_view doing = "compiling");
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// For the latest `Progress` on this thread, if there is one.
  static void report(double share);

 private:
  void draw();

  std::string_view doing_;
  Progress* outer_;
  Clock::time_point start_ = Clock::now();
  double drawn_at_ = 0;  ///< In seconds since then.
  double share_ = 0;
  Watch watch_{[this] { draw(); }};
};

}  // namespace cinter
