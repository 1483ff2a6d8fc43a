// NVRTC, as the host's C++ compiler. A wide access that is not aligned traps.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "devices/mock_cuda/queue.h"

namespace {

struct Program {
  std::string source;
  std::string library;
  std::string log;
};

Program& program_of(Handle handle) { return *static_cast<Program*>(handle); }

/// The driver must know how many parameters each kernel has.
std::string parameter_counts(const std::string& source) {
  std::string text;
  for (std::size_t at = 0; (at = source.find("__launch_bounds__(", at)) != std::string::npos;) {
    const std::size_t name = source.find(") ", at) + 2;
    const std::size_t open = source.find('(', name);
    at = source.find(')', open);
    text += fmt::format("int parameters_of_{} = {};\n", source.substr(name, open - name),
                        1 + std::count(&source[open], &source[at], ','));
  }
  return text;
}

/// `asm("a.b %1, 16;" : "=r"(x) : "r"(y));`  =>  `a_b(y, 16);`, for ptx.cc.
std::string without_assembly(std::string source) {
  static const std::regex statement(R"re(asm(?: volatile)?\("([\w.]+)([^"]*)"([^;]*);)re");
  static const std::regex operand(R"re("[=+]?\w"\(((?:[^()]|\([^()]*\))*)\))re");
  static const std::regex argument(R"((%?)(\d+))");
  using Matches = std::sregex_iterator;
  for (std::size_t at = 0; (at = source.find("  asm", at)) != std::string::npos; ++at) {
    const std::string text = source.substr(at + 2, source.find(");\n", at) - at);
    std::smatch parts;
    if (!std::regex_match(text, parts, statement)) continue;
    std::vector<std::string> operands;
    for (Matches m(parts[3].first, parts[3].second, operand); m != Matches(); ++m)
      operands.push_back(m->str(1));
    std::vector<std::string> arguments;
    for (Matches m(parts[2].first, parts[2].second, argument); m != Matches(); ++m)
      arguments.push_back(m->length(1) > 0 ? operands.at(std::stoi(m->str(2))) : m->str(2));
    std::string name = parts[1];
    std::ranges::replace(name, '.', '_');
    source.replace(at + 2, text.size(), fmt::format("{}({});", name, fmt::join(arguments, ", ")));
  }
  return source;
}

/// A compiler may move an access by a restricted pointer past a barrier. So no other thread may
/// write there.
bool restricts_what_threads_share(const std::string& source) {
  static const std::regex written(R"(\n    \w+ \*__restrict__)");
  for (std::size_t at = 0; (at = source.find("__launch_bounds__(", at + 1)) != std::string::npos;) {
    const std::string kernel = source.substr(at, source.find("\n}\n", at) - at);
    if (kernel.find("__syncthreads") != std::string::npos &&
        std::regex_search(kernel.substr(0, kernel.find('{')), written))
      return true;
  }
  return false;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)

Status nvrtcCreateProgram(Handle* program, const char* source, const char*, int, const char* const*,
                          const char* const*) {
  return *program = new Program{source, {}, {}}, kSuccess;
}
Status nvrtcDestroyProgram(Handle* program) { return delete &program_of(*program), kSuccess; }

Status nvrtcCompileProgram(Handle program, int, const char* const* options) {
  static std::atomic<int> programs = 0;
  auto& [source, library, log] = program_of(program);
  const int capability = std::stoi(options[0] + std::string_view(options[0]).find('_') + 1);
  if (capability > 121) return log = "invalid value for --gpu-architecture", kInvalidOption;
  if (restricts_what_threads_share(source))
    return log = "a restricted pointer is written across a barrier", kCompilationFailed;
  if (cinter::mock::is_dry()) return kSuccess;
  library = std::filesystem::temp_directory_path() /
            fmt::format("cinter-mock-{}-{}.so", getpid(), programs++);
  const std::string command = fmt::format(
      "{} -x c++ - -include '{}' -o '{}' -shared -fPIC -O1 -w -march=native -ffp-contract=off "
      "-fno-strict-aliasing -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error "
      "-D__CUDA_ARCH__={}0 -nostdlib -x none '{}' -lm",
      MOCK_COMPILER, MOCK_HEADER, library, capability, MOCK_LIBRARY);
  FILE* pipe = popen(command.c_str(), "we");  // NOLINT(bugprone-command-processor)
  fmt::print(pipe, "{}{}", without_assembly(source), parameter_counts(source));
  return pclose(pipe) == 0 ? kSuccess : kCompilationFailed;
}

Status nvrtcGetCUBINSize(Handle program, std::size_t* size) {
  return *size = program_of(program).library.size(), kSuccess;
}
Status nvrtcGetCUBIN(Handle program, char* image) {
  return std::ranges::copy(program_of(program).library, image), kSuccess;
}
Status nvrtcGetProgramLogSize(Handle program, std::size_t* size) {
  return *size = program_of(program).log.size(), kSuccess;
}
Status nvrtcGetProgramLog(Handle program, char* log) {
  return std::ranges::copy(program_of(program).log, log), kSuccess;
}
const char* nvrtcGetErrorString(Status) { return "a mock's error"; }

// NOLINTEND(readability-named-parameter)
