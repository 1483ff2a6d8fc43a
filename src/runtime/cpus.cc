#include "runtime/cpus.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include <dlfcn.h>
#include <sched.h>

namespace cinter {
namespace {

/// Those of the OpenMP runtime that the process has loaded, if it binds its threads.
std::vector<cpu_set_t> openmp_places() {
  const auto find = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
  const auto binds = reinterpret_cast<int (*)()>(find("omp_get_proc_bind"));
  const auto count = reinterpret_cast<int (*)()>(find("omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(find("omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(find("omp_get_place_proc_ids"));
  if (!binds || !count || !size_of || !list || binds() == 0) return {};
  std::vector<cpu_set_t> places(count());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(size_of(place));
    list(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

/// This thread's affinity, without the binding that OpenMP gave it.
std::optional<cpu_set_t> allowed_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::nullopt;
  const std::vector<cpu_set_t> places = openmp_places();
  if (std::ranges::any_of(places, [&](const cpu_set_t& x) { return CPU_EQUAL(&x, &allowed); })) {
    for (const cpu_set_t& place : places) CPU_OR(&allowed, &allowed, &place);
  }
  return allowed;
}

/// C's files, since C++'s streams would add half a megabyte to each exported library.
auto open_text(const std::string& path) {
  return std::unique_ptr<std::FILE, int (*)(std::FILE*)>(std::fopen(path.c_str(), "re"),
                                                         std::fclose);
}

/// The first two numbers in a file, with 0 for one that is missing.
std::array<std::int64_t, 2> numbers_in(const std::string& path) {
  std::array<char, 64> line{};
  if (const auto file = open_text(path); !file || !std::fgets(line.data(), line.size(), file.get()))
    return {};
  char* rest = nullptr;
  const std::int64_t first = std::strtoll(line.data(), &rest, 10);
  return {first, std::strtoll(rest, nullptr, 10)};
}

/// With no quota, version 2 has "max" in its place, and version 1 has -1.
std::optional<int> quota_in(const std::string& group) {
  auto [quota, period] = numbers_in(group + "/cpu.max");
  if (quota == 0) {
    quota = numbers_in(group + "/cpu.cfs_quota_us")[0];
    period = numbers_in(group + "/cpu.cfs_period_us")[0];
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> least;
  const auto groups = open_text(root + "/proc/self/cgroup");
  // A line is "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2.
  for (std::array<char, 4096> line{};
       groups && std::fgets(line.data(), line.size(), groups.get());) {
    std::string path = line.data();
    const auto take_field = [&] {
      std::string field = path.substr(0, path.find(':'));
      path.erase(0, field.size() + 1);
      return field;
    };
    take_field();
    const std::string controllers = take_field();
    std::erase(path, '\n');
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    // A container has its own group mounted at the top, and none of the folders that are named.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      if (const auto quota = quota_in(mount + path))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int available_cpus() {
  const std::optional<cpu_set_t> allowed = allowed_cpus();
  const int cpus =
      allowed ? CPU_COUNT(&*allowed) : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(std::min(cpus, cpu_quota().value_or(cpus)), 1);
}

void leave_openmp_place() {
  if (const auto allowed = allowed_cpus()) sched_setaffinity(0, sizeof *allowed, &*allowed);
}

}  // namespace cinter
