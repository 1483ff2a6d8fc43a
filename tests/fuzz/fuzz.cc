// The libFuzzer targets. CINTER_FUZZ names the one to run, and `./dev fuzz` runs them all.
// An error is the right answer to most inputs, unless it is an internal one.

#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/tensor.h"
#include "check/settings.h"
#include "cinter/files.h"
#include "driver/c_folder.h"
#include "driver/source.h"
#include "formats/weight_files.h"
#include "graph/text.h"

namespace cinter {
namespace {

const CFolder& folder() {
  static const CFolder one;
  return one;
}

void cir(std::string_view text) {
  const Program program = parse(text);
  std::ignore = to_string(program, {.elide_constants = true});
}

void npy(std::string_view bytes) {
  folder().write("a.npy", bytes);
  std::ignore = summarize(read_npy(folder().file("a.npy")));
}

void safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : parse_safetensors(copy_of(bytes_of(bytes))))
    std::ignore = summarize(tensor);
}

void manifest(std::string_view text) {
  folder().write("w", std::string(24, '\0'));
  folder().write(kManifestName, text);
  for (const auto& [name, tensor] : read_weight_folder(folder().file("")))
    std::ignore = summarize(tensor);
}

void settings(std::string_view text) {
  const std::optional<check::Settings> parsed = check::parse_settings(text);
  if (!parsed) return;
  const std::string again = to_string(*parsed);
  ensure(to_string(check::parse_settings(again).value()) == again, "settings don't print back");
}

void onnx(std::string_view bytes) {
  const Source source = Source::from_onnx(bytes_of(bytes));
  std::ignore = source.declarations();
  std::ignore = source.program();
}

/// The weights follow the program, after a mark.
template <paddle_import::Format kFormat>
void paddle(std::string_view bytes) {
  constexpr std::string_view kMark = "<weights>";
  const std::string_view program = bytes.substr(0, bytes.find(kMark));
  bytes.remove_prefix(std::min(program.size() + kMark.size(), bytes.size()));
  const auto file = paddle_import::File::parse(kFormat, bytes_of(program), bytes_of(bytes));
  std::ignore = file.import(file.inputs());
}

auto chosen_target() {
  using enum paddle_import::Format;
  const std::map<std::string, void (*)(std::string_view)> targets = {{"cir", cir},
                                                                     {"npy", npy},
                                                                     {"safetensors", safetensors},
                                                                     {"manifest", manifest},
                                                                     {"settings", settings},
                                                                     {"onnx", onnx},
                                                                     {"json", paddle<kJson>},
                                                                     {"pdmodel", paddle<kPdmodel>}};
  const char* name = std::getenv("CINTER_FUZZ");
  return targets.at(name ? name : "");
}

}  // namespace
}  // namespace cinter

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto target = cinter::chosen_target();
  try {
    target({data, size});
  } catch (const cinter::Error& error) {
    if (error.kind() == cinter::Error::Kind::kInternal) throw;
  }
  return 0;
}
