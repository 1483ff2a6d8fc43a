# What `cmake --install` gives: the public headers, the commands, and one archive of all the layers
# under `api`, which find_package(cinter) names cinter::cinter.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_property(layers GLOBAL PROPERTY CINTER_LAYERS)
list(REMOVE_ITEM layers cinter_cli cinter_provider cinter_report cinter_tune)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(cinter_whole STATIC ${objects})
set_target_properties(cinter_whole PROPERTIES OUTPUT_NAME cinter EXPORT_NAME cinter
                                              LINKER_LANGUAGE CXX)
target_compile_features(cinter_whole INTERFACE cxx_std_20)
target_link_options(cinter_whole INTERFACE LINKER:--build-id)
target_link_libraries(cinter_whole INTERFACE ${CMAKE_DL_LIBS}
                      "$<INSTALL_INTERFACE:fmt::fmt;protobuf::libprotobuf-lite;Threads::Threads>")
if(CINTER_LLVM)
  # By its path, since LLVM's own package file needs the user's project to enable C.
  find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
  get_target_property(llvm LLVM LOCATION)
  target_link_libraries(cinter_whole INTERFACE "${llvm}" "${CPUINFO_LIBRARY}")
endif()
# For a project that takes this one by add_subdirectory.
add_library(cinter::cinter ALIAS cinter_api)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/cinter")
install(TARGETS cinter_whole EXPORT cinter-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS cinter cinter-conformer)
install(DIRECTORY include/cinter TYPE INCLUDE)
install(EXPORT cinter-targets NAMESPACE cinter:: DESTINATION "${package}")
write_basic_package_version_file(cinter-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cinter-config.cmake "${PROJECT_BINARY_DIR}/cinter-config-version.cmake"
        DESTINATION "${package}")
