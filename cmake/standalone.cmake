# cinter_embed_standalone(SOURCE)
#
# Builds the runtime of exported libraries as one relocatable object, for SOURCE to include beside
# the templates of src/standalone. It needs only the C and C++ libraries, and takes no sanitizer.
function(cinter_embed_standalone source)
  set(src "${PROJECT_SOURCE_DIR}/src")
  file(GLOB sources CONFIGURE_DEPENDS "${src}/base/*.cc" "${src}/host/*.cc" "${src}/devices/*.cc"
       "${src}/runtime/*.cc" "${src}/standalone/*.cc")
  add_library(cinter_standalone OBJECT ${sources})
  target_include_directories(cinter_standalone PRIVATE "${src}" "${PROJECT_SOURCE_DIR}/include")
  target_include_directories(cinter_standalone SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(cinter_standalone PRIVATE fmt::fmt-header-only)
  target_compile_options(cinter_standalone PRIVATE -Os -g0 -ffunction-sections -fdata-sections
                                                   -fno-sanitize=all "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
  target_precompile_headers(cinter_standalone PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h")
  # Linters would see each file twice. They take the flags of src/standalone from its neighbours.
  set_target_properties(cinter_standalone PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  set(object "${CMAKE_CURRENT_BINARY_DIR}/standalone.o")
  # GCC's precompiled header counts among the objects.
  set(parts "$<FILTER:$<TARGET_OBJECTS:cinter_standalone>,INCLUDE,\\.o$>")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${CMAKE_CXX_COMPILER}" -r -nostdlib -o "${object}" "${parts}"
    DEPENDS cinter_standalone "${parts}"
    COMMAND_EXPAND_LISTS VERBATIM)
  file(GLOB templates "${src}/standalone/*.in" "${src}/standalone/*.h")
  set_source_files_properties(
    ${source} PROPERTIES OBJECT_DEPENDS "${object};${templates}" SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS "RUNTIME_OBJECT=\"${object}\";TEMPLATES=\"${src}/standalone\"")
endfunction()
