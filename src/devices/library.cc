#include "devices/library.h"

#include <atomic>
#include <filesystem>
#include <mutex>
#include <utility>

#include <dlfcn.h>
#include <pthread.h>

#include "base/error.h"

namespace cinter::devices {
namespace {

namespace fs = std::filesystem;

struct Packages {
  std::mutex mutex;
  std::vector<std::string> folders;
};

Packages& packages() {
  static Packages all;
  return all;
}

std::vector<std::string> places_of(const std::string& name) {
  std::vector<std::string> places = {name};
  const std::lock_guard lock(packages().mutex);
  for (const std::string& folder : packages().folders) {
    std::error_code missing;
    for (const auto& package : fs::directory_iterator(fs::path(folder) / "nvidia", missing)) {
      if (const fs::path file = package.path() / "lib" / name; fs::exists(file, missing))
        places.push_back(file);
    }
  }
  return places;
}

/// How many forks lie between this process and the first that asked.
int forks() {
  static std::atomic<int> count = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace

Library::Library(const std::vector<std::string>& names, std::string_view advice) {
  std::string reasons;
  for (const std::string& name : names) {
    for (const std::string& place : places_of(name)) {
      name_ = place;
      handle_ = dlopen(place.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", dlerror());
    }
  }
  throw Error(fmt::format("{} ({})", advice, reasons), Error::Kind::kResources);
}

void Library::search_packages_in(std::string folder) {
  const std::lock_guard lock(packages().mutex);
  packages().folders.push_back(std::move(folder));
}

Library::Symbol Library::operator[](const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr)
    throw Error(fmt::format("{} is too old: it lacks {}", name_, symbol), Error::Kind::kResources);
  return {address};
}

OneProcess::OneProcess(std::string_view driver) : driver_(driver), forks_(forks()) {}

bool OneProcess::is_this_one() const { return forks() == forks_; }

void OneProcess::expect() const {
  if (is_this_one()) return;
  throw Error(fmt::format("{} can't be used after a fork, once the parent has opened it: start the "
                          "child with 'spawn', or open the device only there",
                          driver_),
              Error::Kind::kResources);
}

}  // namespace cinter::devices
