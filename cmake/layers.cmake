# The layers' names are visible, since the Python extension finds them in a shared library.
set(CINTER_LAYER_VISIBILITY CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)

# cinter_precompile(NAME [header...])
#
# Makes a target that precompiles cmake/precompiled.h and these, for others to reuse.
function(cinter_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h" ${ARGN})
endfunction()

# cinter_layer(FOLDER [USES folder...] [LINKS library...])
#
# Makes the static library cinter_FOLDER from the sources in src/FOLDER. USES names the layers that
# it includes, and LINKS the outside libraries that no other layer sees through it.
function(cinter_layer folder)
  cmake_parse_arguments(arg "" "" "USES;LINKS" ${ARGN})
  string(REPLACE "/" "_" name "cinter_${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cc")
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
  list(TRANSFORM arg_USES REPLACE "/" "_")
  list(TRANSFORM arg_USES PREPEND cinter_)
  target_link_libraries(${name} PUBLIC ${arg_USES} fmt::fmt PRIVATE ${arg_LINKS})
  target_precompile_headers(${name} REUSE_FROM layer_headers)
  set_target_properties(${name} PROPERTIES ${CINTER_LAYER_VISIBILITY})
  set_property(GLOBAL APPEND PROPERTY CINTER_LAYERS ${name})
endfunction()

# cinter_tests(FOLDER [USES folder...] [LINKS library...])
#
# Makes one GoogleTest program from tests/FOLDER/*_test.cc, linked with that layer and with USES.
function(cinter_tests folder)
  cmake_parse_arguments(arg "" "" "USES;LINKS" ${ARGN})
  string(REPLACE "/" "_" name "${folder}_test")
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cc")
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_precompile_headers(${name} REUSE_FROM test_headers)
  # Test code is slow to optimise, and gains nothing from it. The headers need the same flags.
  target_compile_options(${name} PRIVATE -O0 -fPIC)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  list(PREPEND arg_USES ${folder})
  list(TRANSFORM arg_USES REPLACE "/" "_")
  list(TRANSFORM arg_USES PREPEND cinter_)
  target_link_libraries(${name} PRIVATE ${arg_USES} ${arg_LINKS} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endfunction()
