# Installs the licences of the libraries whose code is in a package. They are copied from the
# machine that builds it, so that they are those of the versions that it used.

option(GRADGATE_REQUIRE_LICENCES "Fail if a library's licence is not found" OFF)

# Each is NAME:DEBIAN_PACKAGE.
foreach(library boost:libboost-dev cli11:libcli11-dev eigen:libeigen3-dev fmt:libfmt-dev
                highway:libhwy-dev nlohmann-json:nlohmann-json3-dev protobuf:libprotobuf-dev
                rapidcheck:librapidcheck-dev simdjson:libsimdjson-dev)
  string(REGEX MATCH "(.+):(.+)" library ${library})
  set(name ${CMAKE_MATCH_1})
  set(licence /usr/share/doc/${CMAKE_MATCH_2}/copyright)
  if(NOT EXISTS ${licence})
    if(GRADGATE_REQUIRE_LICENCES)
      message(FATAL_ERROR "There is no ${licence}, the licence of ${name}")
    endif()
    message(STATUS "An installation will lack the licence of ${name}")
    continue()
  endif()
  install(FILES ${licence} RENAME ${name}.txt
          DESTINATION share/doc/gradgate/licences COMPONENT runtime)

  # Debian's files point to the longer licences, and do not repeat them.
  file(READ ${licence} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[0-9]" others "${text}")
  install(FILES ${others} DESTINATION share/doc/gradgate/licences/common-licenses COMPONENT runtime)
endforeach()
