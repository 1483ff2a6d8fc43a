# One library under the names of NVIDIA's four. With this folder of the build first on
# LD_LIBRARY_PATH, the target 'cuda' runs on the host.
add_library(mock_cuda SHARED block.cc compiler.cc cublas.cc cudnn.cc driver.cc memory.cc ptx.cc
                             queue.cc streams.cc)
target_include_directories(mock_cuda PRIVATE ../..)
target_link_libraries(mock_cuda PRIVATE cinter_base ${CMAKE_DL_LIBS})
target_compile_definitions(mock_cuda PRIVATE MOCK_COMPILER="${CMAKE_CXX_COMPILER}"
                                             MOCK_LIBRARY="$<TARGET_FILE:mock_cuda>"
                                             MOCK_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/device.h")
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libmock_cuda.so "${CMAKE_CURRENT_BINARY_DIR}/${name}" SYMBOLIC)
endforeach()
