# Each lesson checks its own results, so each is a test.
file(GLOB lessons CONFIGURE_DEPENDS cpp/*.cc)
foreach(source IN LISTS lessons)
  cmake_path(GET source STEM name)
  add_executable(lesson_${name} ${source})
  target_link_libraries(lesson_${name} PRIVATE cinter::cinter)
  add_test(NAME lesson_${name} COMMAND lesson_${name})
endforeach()
