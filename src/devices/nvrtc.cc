#include "devices/nvrtc.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace cinter::devices::cuda {
namespace {

struct Compiler {
  Library library;
  CINTER_CUDA_COMPILER(CINTER_CUDA_IMPORT)

  void check(Status status) const {
    if (status == kSuccess) return;
    throw Error(fmt::format("NVRTC: {}", nvrtcGetErrorString(status)), Error::Kind::kResources);
  }

  [[nodiscard]] std::string fetch(Handle program, Status (*size_of)(Handle, std::size_t*),
                                  Status (*get)(Handle, char*)) const {
    std::size_t size = 0;
    check(size_of(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }
};

}  // namespace

std::string compile(std::string_view source, const Context& context) {
  const Compiler nvrtc{
      Library(context.versions_of("libnvrtc"),
              "the target 'cuda' needs an NVRTC that suits the driver and the GPU, "
              "from the CUDA toolkit or from NVIDIA's pip packages")};
  Handle program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, std::string(source).c_str(), "kernels.cu", 0,
                                       nullptr, nullptr));
  const std::unique_ptr<Handle, Status (*)(Handle*)> owner(&program, nvrtc.nvrtcDestroyProgram);

  // Division and roots are exact, and subnormals are kept, by default.
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", context.capability());
  const std::array options = {architecture.c_str(), "--fmad=false", "--std=c++17", "-w"};
  const Status status = nvrtc.nvrtcCompileProgram(program, options.size(), options.data());
  if (status == kSuccess) return nvrtc.fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);

  constexpr std::size_t kMostBytes = 2000;
  std::string log = nvrtc.fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  log.resize(std::min({log.find('\0'), log.size(), kMostBytes}));
  if (status == kCompilationFailed) internal_error("NVRTC can't build the kernels: " + log);
  throw Error(fmt::format("NVRTC can't compile for sm_{}: {}: {}", context.capability(),
                          nvrtc.nvrtcGetErrorString(status), log),
              Error::Kind::kResources);
}

}  // namespace cinter::devices::cuda
