/// A process may exit while another of its threads is compiling, and LLVM can't be stopped within a
/// kernel. So no static object of the shared library or the Python extension is ever destroyed: the
/// linker sends the registration of each destructor here. Neither is ever unloaded, so nothing is
/// lost.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
