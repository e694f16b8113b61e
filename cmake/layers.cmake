# Sorts sources into the groups that are compiled as one, which takes about half the time. So a name that is private to
# a file must be unique in its folder. A file's group follows from its own name, and adding another seldom moves it.
function(brume_group_sources)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} per_target REGEX "foreach_target.h")
    if(per_target) # Highway has it include itself
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET source FILENAME name)
    file(GLOB neighbours ${folder}/*.cpp)
    list(LENGTH neighbours count)
    string(MD5 hash ${name})
    string(SUBSTRING ${hash} 0 4 hash)
    math(EXPR number "0x${hash} % (${count} / 16 + 1)")
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
    string(MAKE_C_IDENTIFIER ${folder}_${number} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# brume_layer(NAME [USES layer...] [LINKS library...] [SHOWS library...] [HEADERS folder...] [DEFINES macro...])
#
# Makes the static library brume_NAME from every source below the current folder. USES are lower layers, which
# must exist already. The rest are third-party: only those that it SHOWS appear in the layer's headers.
function(brume_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS;SHOWS;HEADERS;DEFINES")
  list(TRANSFORM arg_USES PREPEND brume_)
  foreach(lower IN LISTS arg_USES)
    if(NOT TARGET ${lower})
      message(FATAL_ERROR "Layer ${name} may not use ${lower}, which is not below it.")
    endif()
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  brume_group_sources(${sources})
  add_library(brume_${name} STATIC ${sources})
  set_target_properties(brume_${name} PROPERTIES EXPORT_NAME ${name} EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON
                                                 UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  target_compile_options(brume_${name} PRIVATE -Wno-subobject-linkage) # it takes included sources for headers
  # Never built: it gives editors and the linter a command for each file by itself.
  add_library(brume_${name}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(target IN ITEMS brume_${name} brume_${name}_files)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
    target_include_directories(${target} SYSTEM PRIVATE ${arg_HEADERS})
    target_compile_definitions(${target} PRIVATE ${arg_DEFINES})
    target_link_libraries(${target} PUBLIC ${arg_USES} ${arg_SHOWS} PRIVATE ${arg_LINKS})
  endforeach()
endfunction()

# brume_tests(NAME [LINKS library...])
#
# Makes the test program NAME_tests from every source below the current folder, and adds it to the target `tests`.
function(brume_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE brume_test_support ${arg_LINKS})
  add_test(NAME ${name} COMMAND ${name}_tests)
  add_dependencies(tests ${name}_tests)
endfunction()
