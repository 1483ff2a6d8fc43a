find_package(CLI11 REQUIRED)

# It sees the public headers alone.
add_library(conformer STATIC conformer/command.cc conformer/network.cc conformer/recognizer.cc
                             conformer/search.cc)
target_include_directories(conformer PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(conformer PRIVATE CLI11::CLI11 fmt::fmt INTERFACE $<LINK_ONLY:cinter_api>)

add_executable(cinter-conformer conformer/main.cc)
target_link_libraries(cinter-conformer PRIVATE conformer)
set_target_properties(cinter-conformer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
