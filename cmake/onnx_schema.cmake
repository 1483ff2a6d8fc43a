# The library onnx_schema: the messages of ONNX's installed schema, on protobuf's lite runtime.
# They lie in the namespace cinter::onnx, so a program may link its own ONNX beside them.
find_package(Protobuf REQUIRED)
find_file(CINTER_ONNX_PROTO onnx/onnx.proto REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CINTER_ONNX_PROTO}")

set(generated "${PROJECT_BINARY_DIR}/generated")
file(READ "${CINTER_ONNX_PROTO}" schema)
string(REPLACE "package onnx;" "package cinter.onnx;" schema "${schema}")
file(CONFIGURE OUTPUT "${generated}/onnx/schema.proto" CONTENT "@schema@" @ONLY)
add_custom_command(
  OUTPUT "${generated}/onnx/schema.pb.cc" "${generated}/onnx/schema.pb.h"
  COMMAND protobuf::protoc --cpp_out=lite:. onnx/schema.proto
  DEPENDS "${generated}/onnx/schema.proto"
  WORKING_DIRECTORY "${generated}" VERBATIM)

add_library(onnx_schema STATIC "${generated}/onnx/schema.pb.cc")
target_include_directories(onnx_schema SYSTEM PUBLIC "${generated}")
target_link_libraries(onnx_schema PUBLIC protobuf::libprotobuf-lite)
set_property(GLOBAL APPEND PROPERTY CINTER_LAYERS onnx_schema)
