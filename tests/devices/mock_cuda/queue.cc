#include "devices/mock_cuda/queue.h"

#include <cstdlib>
#include <utility>

namespace cinter::mock {

State& state() {
  static auto* const the = new State;
  return *the;
}

Contexts& contexts() {
  thread_local Contexts stack;
  return stack;
}

int& capture_mode() {
  thread_local int mode = 0;
  return mode;
}

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoi(text) : otherwise;
}

bool is_dry() { return setting("MOCK_CUDA_DRY", 0) != 0; }

Status break_captures() {
  for (auto& [stream, capture] : state().captures) capture.is_broken = true;
  return state().captures.empty() ? kSuccess : kCaptureUnsupported;
}

Status enqueue(Handle stream, std::function<Status()> work) {
  return in_context([&] {
    if (state().captures.contains(stream)) {
      state().captures[stream].work.push_back(std::move(work));
    } else if (!is_dry()) {
      state().streams.add(stream, std::move(work));
    }
  });
}

void count(const char* function) {
  const std::lock_guard lock(state().mutex);
  ++state().calls[function];
}

}  // namespace cinter::mock

long mock_calls(const char* function) {
  const std::lock_guard lock(cinter::mock::state().mutex);
  return cinter::mock::state().calls[function];
}
