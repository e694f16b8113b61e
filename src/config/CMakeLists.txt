find_package(yaml-cpp 0.8 REQUIRED)

brume_layer(config COLD USES base LINKS yaml-cpp::yaml-cpp HEADERS ${CMAKE_CURRENT_BINARY_DIR})

# Every file of configs/ becomes an entry {"path", {"bytes", size}} of the table in built_in.cpp.
set(configs ${PROJECT_SOURCE_DIR}/configs)
file(GLOB_RECURSE files RELATIVE ${configs} CONFIGURE_DEPENDS ${configs}/*)
set(entries "")
foreach(file IN LISTS files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configs}/${file})
  file(SIZE ${configs}/${file} size)
  file(READ ${configs}/${file} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "{\"${file}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_files.inc CONTENT "@entries@" @ONLY)
