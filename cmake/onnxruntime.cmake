# The execution provider is built against ONNX Runtime's headers, and links nothing of it. It works
# in their release and in all later ones. Where they are not installed, micromamba fetches them.
set(home "${PROJECT_BINARY_DIR}/onnxruntime")
macro(cinter_find_onnxruntime)
  find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS "${home}/include"
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
endmacro()

cinter_find_onnxruntime()
find_program(MICROMAMBA micromamba)
include(CMakeDependentOption)
set(is_at_hand OFF)
if(ONNXRUNTIME_INCLUDE_DIR OR MICROMAMBA)
  set(is_at_hand ON)
endif()
cmake_dependent_option(CINTER_PROVIDER "Build the execution provider for ONNX Runtime" ${is_at_hand}
                       CINTER_LLVM OFF)
if(NOT CINTER_PROVIDER)
  message(STATUS "The execution provider for ONNX Runtime is left out")
  return()
endif()

if(NOT ONNXRUNTIME_INCLUDE_DIR AND MICROMAMBA)
  execute_process(COMMAND "${MICROMAMBA}" create --quiet --yes --no-deps --prefix "${home}"
                          --channel conda-forge "onnxruntime-cpp=1.24.*=*_cpu")
  cinter_find_onnxruntime()
endif()
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(FATAL_ERROR "The execution provider needs the headers of ONNX Runtime 1.24 or later. "
                      "Set ONNXRUNTIME_INCLUDE_DIR, or leave it out with -DCINTER_PROVIDER=OFF.")
endif()
add_library(onnxruntime_headers INTERFACE)
target_include_directories(onnxruntime_headers SYSTEM INTERFACE "${ONNXRUNTIME_INCLUDE_DIR}")
