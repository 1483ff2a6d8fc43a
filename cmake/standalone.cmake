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

# cinter_cross_compile(OBJECT SOURCE...)
#
# Builds the sources for AArch64, as one relocatable object.
function(cinter_cross_compile object)
  find_program(AARCH64_CXX aarch64-linux-gnu-g++ REQUIRED)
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
              "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_SOURCE_DIR}/include"
              -MD -MF "${part}.d" -c "${source}" -o "${part}"
      DEPENDS "${source}"
      DEPFILE "${part}.d"
      VERBATIM)
    list(APPEND parts "${part}")
  endforeach()
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${AARCH64_CXX}" -r -nostdlib -o "${object}" ${parts}
    DEPENDS ${parts}
    VERBATIM)
endfunction()

# cinter_embed_standalone(SOURCE)
#
# Builds the runtime of exported libraries as one relocatable object, for SOURCE to include beside
# the templates of src/standalone. It needs only the C and C++ libraries, and takes no sanitizer.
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
  # Linters would see each file twice. They take the flags of src/standalone from its neighbours.
  set_target_properties(cinter_standalone PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  set(object "${CMAKE_CURRENT_BINARY_DIR}/standalone.o")
  set(parts "$<TARGET_OBJECTS:cinter_standalone>")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${CMAKE_CXX_COMPILER}" -r -nostdlib -o "${object}" "${parts}"
    DEPENDS cinter_standalone "${parts}"
    COMMAND_EXPAND_LISTS VERBATIM)
  set(arm_object "${CMAKE_CURRENT_BINARY_DIR}/nothing")
  file(GENERATE OUTPUT "${arm_object}" CONTENT "")
  if(CINTER_AARCH64)
    set(arm_object "${CMAKE_CURRENT_BINARY_DIR}/standalone_aarch64.o")
    cinter_cross_compile("${arm_object}" ${sources})
  endif()

  file(GLOB templates "${src}/standalone/*.in" "${src}/standalone/*.h")
  set_source_files_properties(
    ${source} PROPERTIES OBJECT_DEPENDS "${object};${arm_object};${templates}" SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS
    "RUNTIME_OBJECT=\"${object}\";AARCH64_RUNTIME_OBJECT=\"${arm_object}\";TEMPLATES=\"${src}/standalone\"")
endfunction()
