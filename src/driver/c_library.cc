#include "driver/c_library.h"

#include <utility>

#include <dlfcn.h>

#include "base/error.h"
#include "driver/c_folder.h"

namespace cinter {

CLibrary::CLibrary(std::string_view source, std::vector<std::string> command) {
  const CFolder folder;
  folder.write("kernels.c", source);
  // The code runs only here. Without this CPU's instructions, each fmaf would be a call.
  command.insert(command.end(),
                 {"-std=c11", "-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno",
                  "-fPIC", "-shared", "-pipe", "kernels.c", "-o", "kernels.so", "-lm"});
  folder.run(std::move(command), "Install one, or choose the target 'cpu'");

  void* handle = dlopen(folder.file("kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("can't load what the C compiler built: {}", dlerror());
  handle_ = {handle, dlclose};
}

void* CLibrary::find(const std::string& name) const { return dlsym(handle_.get(), name.c_str()); }

}  // namespace cinter
