# cinter_join_sources(VARIABLE FOLDER...)
#
# Lists one source for each of these folders of src, which includes all of its own. Each source of
# the runtime would otherwise compile all of fmt again, which takes most of its time.
function(cinter_join_sources variable)
  set(joined)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cc")
    list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
    list(JOIN sources "" text)
    file(CONFIGURE OUTPUT "joined/${folder}.cc" CONTENT "${text}")
    list(APPEND joined "${CMAKE_CURRENT_BINARY_DIR}/joined/${folder}.cc")
  endforeach()
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()

# cinter_cross_compile(VARIABLE SOURCE...)
#
# Builds the sources for AArch64, and lists their objects.
function(cinter_cross_compile variable)
  set(parts)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    set(part "${CMAKE_CURRENT_BINARY_DIR}/aarch64/${name}.o")
    cmake_path(GET part PARENT_PATH folder)
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(
      OUTPUT "${part}"
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${AARCH64_CXX}" -std=c++20 -Os -fPIC -Wno-psabi
              -fvisibility=hidden -ffp-contract=off -ffunction-sections -fdata-sections
              "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" -DFMT_HEADER_ONLY
              "-DFMT_STATIC_THOUSANDS_SEPARATOR=','"
              "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_SOURCE_DIR}/include"
              -MD -MF "${part}.d" -c "${source}" -o "${part}"
      DEPENDS "${source}"
      DEPFILE "${part}.d"
      VERBATIM)
    list(APPEND parts "${part}")
  endforeach()
  set(${variable} ${parts} PARENT_SCOPE)
endfunction()

# cinter_link_runtime(FOLDER COMPILER OBJECT...)
#
# Joins the objects and what they need of the C++ library into FOLDER/runtime.o, and writes the
# stand-ins for glibc beside it.
function(cinter_link_runtime folder compiler)
  set(script "${PROJECT_SOURCE_DIR}/cmake/old_glibc.cmake")
  add_custom_command(
    OUTPUT "${folder}/c.so"
    COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${compiler}" "-DFOLDER=${folder}" -P "${script}"
    DEPENDS "${script}"
    VERBATIM)
  set(archives)
  foreach(name libstdc++.a libgcc_eh.a libgcc.a libc_nonshared.a)
    execute_process(COMMAND "${compiler}" -print-file-name=${name}
                    OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND archives "${archive}")
  endforeach()
  add_custom_command(
    OUTPUT "${folder}/runtime.o"
    COMMAND "${compiler}" -r -nostdlib -Wl,--strip-debug -o "${folder}/runtime.o" ${ARGN} ${archives}
    DEPENDS ${ARGN} "${folder}/c.so"
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# cinter_embed_standalone(SOURCE)
#
# Builds the runtime of exported libraries as one relocatable object, for SOURCE to include beside
# the templates of src/standalone. It needs only the C library, and takes no sanitizer.
function(cinter_embed_standalone source)
  set(src "${PROJECT_SOURCE_DIR}/src")
  cinter_join_sources(sources base host runtime standalone)
  file(GLOB devices CONFIGURE_DEPENDS "${src}/devices/*.cc")
  add_library(cinter_standalone OBJECT ${sources} ${devices})
  target_include_directories(cinter_standalone PRIVATE "${src}" "${PROJECT_SOURCE_DIR}/include")
  target_include_directories(cinter_standalone SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_link_libraries(cinter_standalone PRIVATE fmt::fmt-header-only)
  target_compile_options(cinter_standalone PRIVATE -Os -g0 -ffunction-sections -fdata-sections
                                                   -fno-sanitize=all "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
  # Otherwise fmt brings in the C++ library's locales.
  target_compile_definitions(cinter_standalone PRIVATE "FMT_STATIC_THOUSANDS_SEPARATOR=','")
  # Linters would see each file twice. They take the flags of src/standalone from its neighbours.
  set_target_properties(cinter_standalone PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  set(x86 "${CMAKE_CURRENT_BINARY_DIR}/x86")
  cinter_link_runtime("${x86}" "${CMAKE_CXX_COMPILER}" "$<TARGET_OBJECTS:cinter_standalone>")
  add_dependencies(cinter_driver cinter_standalone)
  if(CINTER_AARCH64)
    set(arm "${CMAKE_CURRENT_BINARY_DIR}/aarch64")
    find_program(AARCH64_CXX aarch64-linux-gnu-g++ REQUIRED)
    cinter_cross_compile(objects ${sources})
    cinter_link_runtime("${arm}" "${AARCH64_CXX}" ${objects})
  else()
    set(arm "${CMAKE_CURRENT_BINARY_DIR}/nothing")
    foreach(name runtime.o c.so m.so pthread.so dl.so ld.so)
      file(CONFIGURE OUTPUT "${arm}/${name}" CONTENT "")
    endforeach()
  endif()

  file(GLOB templates "${src}/standalone/*.in" "${src}/standalone/*.h")
  set_source_files_properties(
    ${source} PROPERTIES OBJECT_DEPENDS "${x86}/runtime.o;${arm}/runtime.o;${templates}"
    SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS
    "X86_RUNTIME=\"${x86}\";ARM_RUNTIME=\"${arm}\";TEMPLATES=\"${src}/standalone\"")
endfunction()
