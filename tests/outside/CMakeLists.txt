# A project of its own, which tests/python/test_install.py builds against an installed Cinter.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

find_package(cinter 0.1 REQUIRED)
add_executable(outside main.cc)
target_link_libraries(outside PRIVATE cinter::cinter)
