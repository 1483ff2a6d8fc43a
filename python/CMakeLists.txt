find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(_core NB_DOMAIN cinter NB_SUPPRESS_WARNINGS NOSTRIP ${bindings}
                    ../cmake/immortal.cc)
target_include_directories(_core PRIVATE ../src ../include ../apps)
target_link_libraries(_core PRIVATE $<TARGET_OBJECTS:conformer> cinter_core fmt::fmt Python::NumPy)
add_dependencies(_core conformer)
target_compile_definitions(_core PRIVATE CINTER_VERSION="${PROJECT_VERSION}"
                                         CINTER_PROVIDER=$<BOOL:${CINTER_PROVIDER}>)
target_precompile_headers(_core PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h" src/bindings.h)
target_link_options(_core PRIVATE LINKER:--gc-sections,--as-needed,--wrap=__cxa_atexit)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS _core cinter_core LIBRARY DESTINATION cinter COMPONENT python EXCLUDE_FROM_ALL)

# Links to the sources make the build folder a whole package: PYTHONPATH=build/dev/python.
set(package "${CMAKE_CURRENT_BINARY_DIR}/cinter")
set_target_properties(_core cinter_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
set_target_properties(_core PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/cinter"
     cinter/*.py cinter/*.pyi cinter/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/cinter/${source}" "${package}/${source}" SYMBOLIC)
endforeach()

# PyTorch finds its back ends in the metadata of packages, so the build folder has that too.
set(project_file "${PROJECT_SOURCE_DIR}/pyproject.toml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${project_file}")
file(STRINGS "${project_file}" backend REGEX "^cinter = .*_torch")
string(REPLACE "\"" "" backend "${backend}")
file(WRITE "${package}.dist-info/METADATA"
     "Metadata-Version: 2.1\nName: cinter\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${package}.dist-info/entry_points.txt" "[torch_dynamo_backends]\n${backend}\n")
