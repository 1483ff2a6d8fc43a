#include "driver/c_folder.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/mapped_file.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

std::string reason(int error) { return std::generic_category().message(error); }

/// The start of a compiler's messages, which is where the cause is.
std::string head_of(const std::string& log) {
  constexpr std::streamsize kMostBytes = 2000;
  std::string text(kMostBytes, '\0');
  text.resize(std::ifstream(log).read(text.data(), kMostBytes).gcount());
  return text;
}

}  // namespace

CFolder::CFolder() {
  std::error_code error;
  fs::path parent = fs::temp_directory_path(error);
  if (!error) parent = fs::absolute(parent, error);
  if (error) fail("the C compiler needs a temporary folder: {}. Check TMPDIR", error.message());
  std::string name = parent / "cinter-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    const std::string cause = reason(errno);
    fail("can't make a folder in '{}': {}. Check TMPDIR", parent.string(), cause);
  }
  path_ = name;
}

CFolder::~CFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void CFolder::write(std::string_view name, std::string_view bytes) const {
  write_file_atomically(file(name), {bytes_of(bytes)});
}

void CFolder::run(std::vector<std::string> command, std::string_view advice) const {
  const std::string log = file("messages");
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&files, path_.c_str());
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail("can't run the C compiler '{}': {}. {}", command[0], reason(error), advice);
  }

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail("can't wait for the C compiler '{}': {}", command[0], reason(errno));
  }
  if (WIFSIGNALED(status))
    fail("the C compiler '{}' was ended by signal {}", command[0], WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) {
    fail("the C compiler '{}' failed with status {}:\n{}", command[0], WEXITSTATUS(status),
         head_of(log));
  }
}

}  // namespace cinter
