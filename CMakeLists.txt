cmake_minimum_required(VERSION 3.25)
project(cinter VERSION 0.1.0 LANGUAGES C CXX)

option(CINTER_LLVM "Build the target 'cpu', which needs LLVM" ON)
option(CINTER_AARCH64 "Export for AArch64 too, which needs aarch64-linux-gnu-g++" OFF)
option(CINTER_TESTS "Build the tests" OFF)
option(CINTER_PYTHON "Build the Python extension" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The interpreter and constant folding must round as the kernels do.
add_compile_options(-Wall -Wextra -ffp-contract=off)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
# These two are headers alone, so that exported libraries need nothing more.
find_path(FP16_INCLUDE_DIR fp16.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
include_directories(SYSTEM ${FP16_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
if(CINTER_LLVM)
  find_library(CPUINFO_LIBRARY cpuinfo REQUIRED)
endif()

include(cmake/layers.cmake)
include(cmake/onnx_schema.cmake)
include(cmake/onnxruntime.cmake)
include(cmake/page.cmake)
include(cmake/standalone.cmake)
add_subdirectory(src)
add_subdirectory(apps)
include(cmake/install.cmake)

if(CINTER_PYTHON OR CINTER_PROVIDER)
  include(cmake/shared.cmake)
endif()

if(CINTER_PYTHON)
  add_subdirectory(python)
endif()

if(CINTER_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()

if(CINTER_PYTHON AND CINTER_TESTS AND NOT CINTER_LLVM)
  include(cmake/gpu_bundle.cmake)
endif()
