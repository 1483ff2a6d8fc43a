add_executable(program_sweep driver/program_sweep.cc)
target_include_directories(program_sweep PRIVATE .)
target_link_libraries(program_sweep PRIVATE cinter_check)

# The rest use the target 'cpu'.
if(NOT CINTER_LLVM)
  return()
endif()

find_package(GTest REQUIRED)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
include(GoogleTest)
cinter_precompile(test_headers <gmock/gmock.h>)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PRIVATE GTest::gmock)

# A program that links the mock has it for its CUDA.
add_subdirectory(devices/mock_cuda)

# Only the preset `address` can link it, but linters need its flags.
add_executable(fuzz_parsers EXCLUDE_FROM_ALL fuzz/fuzz.cc)
target_link_libraries(fuzz_parsers PRIVATE cinter_api)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

# The same goes for this, which a project of its own builds.
add_executable(outside EXCLUDE_FROM_ALL outside/main.cc)
target_link_libraries(outside PRIVATE cinter_api)

if(CINTER_PROVIDER)
  # The Python tests run it, since their ONNX Runtime is the one at hand.
  add_executable(provider_host provider/host.cc)
  target_link_libraries(provider_host PRIVATE onnxruntime_headers ${CMAKE_DL_LIBS})
endif()

cinter_tests(formats)
cinter_tests(ops)
find_package(ONNX REQUIRED)
cinter_tests(import/onnx LINKS onnx onnx_proto)
target_compile_definitions(
  import_onnx_test PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md"
                           FRESH_PAGE="${CMAKE_CURRENT_BINARY_DIR}/operators.md")
cinter_tests(import/paddle)
add_executable(math_sweep EXCLUDE_FROM_ALL loop/math_sweep.cc)
target_include_directories(math_sweep PRIVATE .)
target_link_libraries(math_sweep PRIVATE cinter_schedule cinter_codegen_llvm)
cinter_tests(base)
cinter_tests(host)
cinter_tests(graph)
cinter_tests(reference)
cinter_tests(loop USES schedule codegen/llvm)
cinter_tests(schedule USES api LINKS mock_cuda)
cinter_tests(lower USES driver)
cinter_tests(devices USES api LINKS mock_cuda)
cinter_tests(passes)
cinter_tests(runtime)
cinter_tests(codegen/source USES driver)
target_compile_definitions(codegen_source_test PRIVATE PROJECT_C_COMPILER="${CMAKE_C_COMPILER}")
cinter_tests(driver USES check LINKS LLVM mock_cuda)
target_include_directories(driver_test SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
cinter_tests(check USES api LINKS mock_cuda)
cinter_tests(api LINKS LLVM mock_cuda)
target_compile_definitions(api_test PRIVATE PROJECT_C_COMPILER="${CMAKE_C_COMPILER}")
target_include_directories(api_test SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
