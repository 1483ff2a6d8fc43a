# cmake -DCOMPILER=... -DFOLDER=... -P old_glibc.cmake
#
# Writes libraries that have no code, and only the symbols that glibc 2.28 had, in the versions and
# the files that it had them in. Whatever is linked against these runs on that release and on all
# later ones. The compiler's own glibc tells which they are, since it keeps each old version.
set(oldest 2.28)
set(soname_c libc.so.6)
set(soname_m libm.so.6)
set(soname_pthread libpthread.so.0)
set(soname_dl libdl.so.2)
execute_process(COMMAND "${COMPILER}" -dumpmachine OUTPUT_VARIABLE machine)
set(soname_ld ld-linux-x86-64.so.2)
if(machine MATCHES "^aarch64")
  set(soname_ld ld-linux-aarch64.so.1)
endif()

foreach(library c m ld)
  execute_process(COMMAND "${COMPILER}" -print-file-name=${soname_${library}}
                  OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND readelf --wide --dyn-syms "${path}" OUTPUT_VARIABLE table
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "(FUNC|OBJECT) +[A-Z]+ +DEFAULT +[0-9]+ [A-Za-z0-9_]+@+GLIBC_[0-9.]+"
               rows "${table}")
  set(names)
  foreach(row IN LISTS rows)
    string(REGEX MATCH "^([A-Z]+) .* (.+[^@])@+GLIBC_(.+)" _ "${row}")
    set(name ${CMAKE_MATCH_2})
    set(key ${library}_${name})
    if(CMAKE_MATCH_3 VERSION_GREATER ${oldest})
      set(is_renewed_${key} ON)
    elseif(NOT DEFINED version_${key} OR CMAKE_MATCH_3 VERSION_GREATER version_${key})
      set(version_${key} ${CMAKE_MATCH_3})
      set(kind_${key} ${CMAKE_MATCH_1})
      list(APPEND names ${name})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    set(key ${library}_${name})
    # Later releases took these into libc, and gave them a new version when they did.
    set(home ${library})
    if(is_renewed_${key} AND name MATCHES "^(__)?(pthread|sem)_")
      set(home pthread)
    elseif(is_renewed_${key} AND name MATCHES "^dl")
      set(home dl)
    endif()
    string(REPLACE "FUNC" "function" type ${kind_${key}})
    string(TOLOWER ${type} type)
    string(APPEND code_${home} ".globl ${name}\n.type ${name}, %${type}\n${name}: .zero 4\n")
    list(APPEND versions_${home} ${version_${key}})
    string(APPEND members_${home}_${version_${key}} "${name}; ")
  endforeach()
endforeach()

foreach(library c m pthread dl ld)
  set(script)
  list(REMOVE_DUPLICATES versions_${library})
  foreach(version IN LISTS versions_${library})
    string(APPEND script "GLIBC_${version} { ${members_${library}_${version}}};\n")
  endforeach()
  file(WRITE "${FOLDER}/${library}.s" "${code_${library}}")
  file(WRITE "${FOLDER}/${library}.map" "${script}")
  execute_process(
    COMMAND "${COMPILER}" -shared -nostdlib -s ${library}.s -o ${library}.so
            -Wl,-soname,${soname_${library}},--version-script=${library}.map,-z,noexecstack
    WORKING_DIRECTORY "${FOLDER}" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
