#include "driver/embedded.h"

#define EMBED(name, path)                                                                     \
  asm(".pushsection .rodata\n"                                                                \
      "cinter_" #name ": .incbin \"" path                                                     \
      "\"\n"                                                                                  \
      "cinter_" #name "_end: .popsection");                                                   \
  extern "C" [[gnu::visibility("hidden")]] const char cinter_##name[], cinter_##name##_end[]; \
  std::string_view name() { return {cinter_##name, cinter_##name##_end}; }

namespace cinter::embedded {

#define EMBED_RUNTIME(name, folder)                                                \
  EMBED(name##_object, folder "/runtime.o")                                        \
  EMBED(name##_c, folder "/c.so")                                                  \
  EMBED(name##_m, folder "/m.so")                                                  \
  EMBED(name##_pthread, folder "/pthread.so")                                      \
  EMBED(name##_dl, folder "/dl.so")                                                \
  EMBED(name##_ld, folder "/ld.so")                                                \
  Runtime name() {                                                                 \
    return {name##_object(),                                                       \
            {name##_c(), name##_m(), name##_pthread(), name##_dl(), name##_ld()}}; \
  }

EMBED_RUNTIME(x86, X86_RUNTIME)
EMBED_RUNTIME(arm, ARM_RUNTIME)

Runtime runtime(bool is_arm) { return is_arm ? arm() : x86(); }

EMBED(types_header, TEMPLATES "/types.h")
EMBED(header_template, TEMPLATES "/model.h.in")
EMBED(source_template, TEMPLATES "/model.c.in")

}  // namespace cinter::embedded
