#include "devices/mock_cuda/streams.h"

#include <bit>
#include <utility>

namespace cinter::mock {

Handle Streams::create(unsigned flags) {
  auto* const stream = std::bit_cast<Handle>(++handles_);
  if (flags == kFollowsDefaultStream) followers_.insert(stream);
  return stream;
}

Streams::Point Streams::add(Handle stream, std::function<Status()> work, const Point& after) {
  // 0 and 1 both stand for the legacy default stream.
  if (std::bit_cast<Address>(stream) == 1) stream = nullptr;
  const auto task = std::make_shared<Task>(Task{std::move(work), {}});
  std::erase_if(tails_, [](const auto& entry) {
    return !entry.second.point->work && entry.second.point->after.empty();
  });
  for (const auto& [other, tail] : tails_) {
    if (other == stream || (other == nullptr && followers_.contains(stream)) ||
        (stream == nullptr && followers_.contains(other)))
      task->after.push_back(tail.point);
  }
  if (after) task->after.push_back(after);
  tails_[stream] = {task, ++time_};
  return task;
}

Status Streams::finish(const Point& point) {
  std::vector<Point> waiting = {point};
  while (!waiting.empty()) {
    Task& task = *waiting.back();
    if (!task.after.empty()) {
      waiting.push_back(std::move(task.after.back()));
      task.after.pop_back();
      continue;
    }
    const auto work = std::exchange(task.work, nullptr);
    waiting.pop_back();
    if (const Status status = work ? work() : kSuccess; status != kSuccess) return status;
  }
  return kSuccess;
}

bool Streams::finish_if_idle(const Point& point) {
  std::set<const Task*> seen;
  for (std::vector<const Task*> waiting = {point.get()}; !waiting.empty();) {
    const Task* task = waiting.back();
    waiting.pop_back();
    if (task->work && !task->takes_no_time) return false;
    for (const Point& earlier : task->after) {
      if (seen.insert(earlier.get()).second) waiting.push_back(earlier.get());
    }
  }
  return finish(point) == kSuccess;
}

Status Streams::finish_all() {
  std::map<long, Point, std::greater<>> latest_first;
  for (const auto& [stream, tail] : tails_) latest_first[tail.time] = tail.point;
  for (const auto& [time, point] : latest_first) {
    if (const Status status = finish(point); status != kSuccess) return status;
  }
  return kSuccess;
}

}  // namespace cinter::mock
