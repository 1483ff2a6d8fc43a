cinter_precompile(layer_headers)
set_target_properties(layer_headers PROPERTIES ${CINTER_LAYER_VISIBILITY})

# One line for each layer, from the bottom up.
cinter_layer(base)
cinter_layer(host USES base)
cinter_layer(graph USES host)
cinter_layer(ops USES graph)
find_package(nlohmann_json REQUIRED)
cinter_layer(formats USES base LINKS nlohmann_json::nlohmann_json)
cinter_layer(loop USES host)
cinter_layer(schedule USES loop)

if(CINTER_LLVM)
  find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
  cinter_layer(codegen/llvm USES loop LINKS ${CPUINFO_LIBRARY})
  # A C++ program may hand us modules from its own LLVM, and so must share that. Whatever has the
  # property OWN_LLVM takes just the parts that it needs, which load sooner and in less memory.
  set(llvm_components asmparser nativecodegen orcjit passes)
  if(CINTER_AARCH64)
    list(APPEND llvm_components aarch64codegen)
  endif()
  llvm_map_components_to_libnames(llvm_parts ${llvm_components})
  target_compile_definitions(cinter_codegen_llvm PRIVATE CINTER_AARCH64=$<BOOL:${CINTER_AARCH64}>)
  target_link_libraries(cinter_codegen_llvm
                        INTERFACE "$<IF:$<BOOL:$<TARGET_PROPERTY:OWN_LLVM>>,${llvm_parts},LLVM>")
  target_include_directories(cinter_codegen_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  set(native codegen/llvm)
endif()
cinter_layer(codegen/source USES loop)
cinter_layer(reference USES graph)
cinter_layer(import/common USES ops reference)
cinter_layer(import/onnx USES import/common formats LINKS onnx_schema)
cinter_layer(import/paddle USES import/common formats
             LINKS protobuf::libprotobuf-lite nlohmann_json::nlohmann_json)
cinter_layer(runtime USES host LINKS Threads::Threads)
find_package(OpenCL REQUIRED)
cinter_layer(devices USES base LINKS ${CMAKE_DL_LIBS})
# Only for the headers: drivers are loaded at run time.
target_include_directories(cinter_devices SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
cinter_layer(fusion USES graph schedule)
cinter_layer(cost USES fusion)
cinter_layer(lower USES cost runtime)
cinter_layer(passes USES cost ops reference)
cinter_layer(driver USES passes lower ${native} codegen/source import/onnx import/paddle devices
             LINKS ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json)
target_compile_definitions(cinter_driver PRIVATE CINTER_LLVM=$<BOOL:${CINTER_LLVM}>)
set_source_files_properties(driver/export.cc PROPERTIES COMPILE_DEFINITIONS
                                                        CINTER_VERSION="${PROJECT_VERSION}")
cinter_embed_standalone(driver/embedded.cc)
# The cache knows a build of the compiler by this.
target_link_options(cinter_driver INTERFACE LINKER:--build-id)
cinter_layer(check USES driver formats)
cinter_layer(report USES check LINKS nlohmann_json::nlohmann_json)
cinter_embed_page(cinter_report)
cinter_layer(tune USES report)
cinter_layer(api USES check)

if(CINTER_PROVIDER)
  cinter_layer(provider USES api report LINKS onnxruntime_headers)
  # ONNX Runtime takes a function that its tables leave out to be null.
  target_compile_options(cinter_provider PRIVATE -Wno-missing-field-initializers)
  target_compile_definitions(cinter_provider PRIVATE CINTER_VERSION="${PROJECT_VERSION}")
endif()

find_package(CLI11 REQUIRED)
cinter_layer(cli USES api tune report formats graph LINKS CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(cinter_cli PRIVATE CINTER_VERSION="${PROJECT_VERSION}")
add_executable(cinter cli/main.cc)
target_link_libraries(cinter PRIVATE cinter_cli)
set_target_properties(cinter PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
