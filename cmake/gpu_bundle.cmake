# The component gpu-bundle: what `./dev gpu-check` needs on a machine that can't build it.
# It has the layout of a build folder, so the check runs on either.
set(component COMPONENT gpu-bundle EXCLUDE_FROM_ALL)

install(DIRECTORY python/cinter DESTINATION python ${component} PATTERN __pycache__ EXCLUDE)
install(TARGETS _core cinter_core RUNTIME_DEPENDENCY_SET carried
        LIBRARY DESTINATION python/cinter ${component})
install(TARGETS program_sweep RUNTIME_DEPENDENCY_SET carried RUNTIME DESTINATION tests ${component})
install(RUNTIME_DEPENDENCY_SET carried
        PRE_INCLUDE_REGEXES "^lib(fmt|protobuf-lite)\\." PRE_EXCLUDE_REGEXES ".*"
        LIBRARY DESTINATION lib ${component})

set_target_properties(_core cinter_core PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../../lib")
set_target_properties(program_sweep PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
# Unlike a RUNPATH, an RPATH also serves the carried libraries, and comes before LD_LIBRARY_PATH.
set_property(TARGET _core cinter_core program_sweep
             APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
