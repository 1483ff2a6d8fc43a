// An exported library runs on glibc 2.28. Its C++ library is linked in, and was built for a later
// release, so these stand in for what it takes from there. None is visible outside the library.

#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Each has a name of its own in C++, so that it does not depend on what the headers declare.
#define STANDS_FOR(symbol) asm(#symbol)

namespace cinter::standalone {

extern char is_single_threaded STANDS_FOR(__libc_single_threaded);
char is_single_threaded = 0;

int status_at(int folder, const char* path, struct stat* status, int flags) STANDS_FOR(fstatat);
int status_at(int folder, const char* path, struct stat* status, int flags) {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags));
}

int status_of(const char* path, struct stat* status) STANDS_FOR(stat);
int status_of(const char* path, struct stat* status) {
  return status_at(AT_FDCWD, path, status, 0);
}

int status_of_link(const char* path, struct stat* status) STANDS_FOR(lstat);
int status_of_link(const char* path, struct stat* status) {
  return status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int status_of_open_file(int file, struct stat* status) STANDS_FOR(fstat);
int status_of_open_file(int file, struct stat* status) {
  return static_cast<int>(syscall(SYS_fstat, file, status));
}

std::uint32_t random_word() STANDS_FOR(arc4random);
std::uint32_t random_word() {
  std::uint32_t word = 0;
  while (getrandom(&word, sizeof word, 0) < 0 && errno == EINTR) {
  }
  return word;
}

/// Callers look at their own clock again when it returns.
int wait_by_clock(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                  const timespec* until) STANDS_FOR(pthread_cond_clockwait);
int wait_by_clock(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                  const timespec* until) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const auto nanoseconds = [](const timespec& t) { return t.tv_sec * kSecond + t.tv_nsec; };
  const auto now = [&](clockid_t by) {
    timespec time{};
    clock_gettime(by, &time);
    return nanoseconds(time);
  };
  const std::int64_t end = now(CLOCK_REALTIME) + (nanoseconds(*until) - now(clock));
  const timespec real{end / kSecond, end % kSecond};
  return pthread_cond_timedwait(condition, mutex, &real);
}

/// The start of glibc's `dl_find_object`. The unwinder asks for the last of these.
struct FoundObject {
  std::uint64_t flags;
  void* start;
  void* end;
  void* link_map;
  void* unwind_table;
};

int find_object(void* address, FoundObject* found) STANDS_FOR(_dl_find_object);
int find_object(void* address, FoundObject* found) {
  *found = {.flags = 0, .start = address, .end = {}, .link_map = {}, .unwind_table = {}};
  const auto look = [](dl_phdr_info* file, std::size_t /*size*/, void* result) {
    auto& object = *static_cast<FoundObject*>(result);
    const auto offset = reinterpret_cast<std::uintptr_t>(object.start) - file->dlpi_addr;
    bool holds_it = false;
    object.unwind_table = nullptr;
    for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
      holds_it |= segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
      if (segment.p_type == PT_GNU_EH_FRAME)
        object.unwind_table = std::bit_cast<void*>(file->dlpi_addr + segment.p_vaddr);
    }
    return holds_it ? 1 : 0;
  };
  return dl_iterate_phdr(look, found) != 0 ? 0 : -1;
}

// From glibc 2.38 on, the headers send these to versions that also read binary numbers.
// NOLINTBEGIN(google-runtime-int)
long old_strtol(const char*, char**, int) STANDS_FOR(strtol);
long new_strtol(const char* text, char** end, int base) STANDS_FOR(__isoc23_strtol);
long new_strtol(const char* text, char** end, int base) { return old_strtol(text, end, base); }
long new_strtoll(const char* text, char** end, int base) STANDS_FOR(__isoc23_strtoll);
long new_strtoll(const char* text, char** end, int base) { return old_strtol(text, end, base); }
unsigned long old_strtoul(const char*, char**, int) STANDS_FOR(strtoul);
unsigned long new_strtoul(const char* text, char** end, int base) STANDS_FOR(__isoc23_strtoul);
unsigned long new_strtoul(const char* text, char** end, int base) {
  return old_strtoul(text, end, base);
}
// NOLINTEND(google-runtime-int)

}  // namespace cinter::standalone
