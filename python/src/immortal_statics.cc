// Python exits without waiting for its daemon threads, and one of them may be compiling. It would
// crash once `exit` had destroyed LLVM's options or our own tables. So no static object of this
// extension is ever destroyed: the linker sends the registration of each destructor here. Python
// never unloads an extension, so the memory only goes when the process does.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
