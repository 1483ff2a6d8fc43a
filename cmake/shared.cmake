# libcinter_core.so holds all the layers, and the parts of LLVM that they need. The Python extension
# links it, and ONNX Runtime loads it as an execution provider. So a wheel has one compiler, and a
# process one pool of threads.
get_property(layers GLOBAL PROPERTY CINTER_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(cinter_core SHARED ${objects} cmake/immortal.cc)
target_link_libraries(cinter_core PRIVATE cinter_cli)
# Other packages in the process bring their own LLVM, protobuf and ONNX.
set(exports "${PROJECT_SOURCE_DIR}/cmake/shared.map")
set_target_properties(cinter_core PROPERTIES OWN_LLVM ON LINK_DEPENDS "${exports}")
target_link_options(
  cinter_core PRIVATE
  "LINKER:--version-script=${exports},--undefined-version,-Bsymbolic-functions,--gc-sections"
  LINKER:--as-needed,-z,nodelete,--wrap=__cxa_atexit)
if(CINTER_PROVIDER)
  install(TARGETS cinter_core)
endif()
