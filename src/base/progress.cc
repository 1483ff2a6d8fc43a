#include "base/progress.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

namespace cinter {
namespace {

thread_local Progress* latest = nullptr;

/// A terminal that has gone is no reason to stop the work.
void show(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::ignore = std::fputs(text.c_str(), stderr);
}

}  // namespace

void draw_progress(std::string_view label, double share) {
  constexpr int kWidth = 40;
  const std::string done(static_cast<std::size_t>(share * kWidth), '#');
  show(fmt::format("\r{} [{:<{}}] {:3.0f}%{}", label, done, kWidth, 100 * share,
                   share < 1 ? "" : "\n"));
}

void clear_progress() { show("\r\x1b[K"); }

Progress::Progress(std::string_view doing) : doing_(doing), outer_(std::exchange(latest, this)) {}

Progress::~Progress() {
  latest = outer_;
  if (drawn_at_ > 0) clear_progress();
}

void Progress::report(double share) {
  if (latest != nullptr) latest->share_ = share;
}

void Progress::draw() {
  constexpr double kPatience = 1;
  constexpr double kInterval = 0.1;
  constexpr double kAlmost = 0.99;  // The weights are still to be packed.
  const double seconds = seconds_since(start_);
  if (seconds < std::max(kPatience, drawn_at_ + kInterval)) return;
  for (const Progress* inner = latest; inner != nullptr && inner != this; inner = inner->outer_) {
    if (seconds_since(inner->start_) >= kPatience) return;
  }
  drawn_at_ = seconds;
  draw_progress(fmt::format("cinter: {}, {:.0f} s", doing_, seconds), std::min(share_, kAlmost));
}

}  // namespace cinter
