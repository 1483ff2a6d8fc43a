#include "driver/embedded.h"

#define EMBED(name, path)                                                                     \
  asm(".pushsection .rodata\n"                                                                \
      "cinter_" #name ": .incbin \"" path                                                     \
      "\"\n"                                                                                  \
      "cinter_" #name "_end: .popsection");                                                   \
  extern "C" [[gnu::visibility("hidden")]] const char cinter_##name[], cinter_##name##_end[]; \
  std::string_view name() { return {cinter_##name, cinter_##name##_end}; }

namespace cinter::embedded {

EMBED(runtime_object, RUNTIME_OBJECT)
EMBED(aarch64_runtime_object, AARCH64_RUNTIME_OBJECT)
EMBED(types_header, TEMPLATES "/types.h")
EMBED(header_template, TEMPLATES "/model.h.in")
EMBED(source_template, TEMPLATES "/model.c.in")

}  // namespace cinter::embedded
