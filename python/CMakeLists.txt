find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(_core NB_DOMAIN cinter NB_SUPPRESS_WARNINGS NOSTRIP ${bindings})
target_link_libraries(_core PRIVATE cinter_cli conformer Python::NumPy)
target_compile_definitions(_core PRIVATE CINTER_VERSION="${PROJECT_VERSION}")
# Other packages in the process bring their own LLVM, protobuf and ONNX.
set_target_properties(_core PROPERTIES OWN_LLVM ON)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL,--gc-sections,--as-needed)
install(TARGETS _core LIBRARY DESTINATION cinter COMPONENT python)

# Links to the sources make the build folder a whole package: PYTHONPATH=build/dev/python.
set(package "${CMAKE_CURRENT_BINARY_DIR}/cinter")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS cinter/*.py cinter/*.pyi cinter/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
