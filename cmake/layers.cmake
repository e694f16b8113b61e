# Highway's kernels are compiled once for each instruction set, and gain nothing from these over the next lower one.
set(BRUME_FEWER_TARGETS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")

# Code that mostly directs the work of other code is optimised less, and builds a quarter sooner.
set(BRUME_COLD $<$<CONFIG:Release>:-O1>)

# Sorts a layer's sources into the groups that are compiled as one, which takes about half the time. So a name that is
# private to a file must be unique among those that may share its group. A file's group follows from its own path, and
# adding another seldom moves it.
function(brume_group_sources)
  set(most 40)
  set(fewest 14) # in a subfolder with groups of its own, which keep its libraries' headers from the others
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} per_target REGEX "foreach_target.h")
    if(per_target) # Highway has it include itself
      continue()
    endif()
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE path)
    string(REGEX REPLACE "/.*" "" part ${path})
    file(GLOB_RECURSE neighbours ${part}/*.cpp)
    list(LENGTH neighbours count)
    if(count LESS fewest)
      cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME part)
    endif()
    list(APPEND parts ${part})
    list(APPEND in_${part} ${path})
  endforeach()
  list(REMOVE_DUPLICATES parts)
  foreach(part IN LISTS parts)
    list(LENGTH in_${part} count)
    foreach(path IN LISTS in_${part})
      string(MD5 hash ${path})
      string(SUBSTRING ${hash} 0 4 hash)
      math(EXPR number "0x${hash} % (${count} / ${most} + 1)")
      set_source_files_properties(${path} PROPERTIES UNITY_GROUP ${part}_${number})
    endforeach()
  endforeach()
endfunction()

# brume_layer(NAME [COLD] [USES layer...] [LINKS library...] [SHOWS library...] [HEADERS folder...] [DEFINES macro...])
#
# Makes the static library brume_NAME from every source below the current folder. USES are lower layers, which
# must exist already. The rest are third-party: only those that it SHOWS appear in the layer's headers.
# A COLD layer does little of the work of a step itself.
function(brume_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD" "" "USES;LINKS;SHOWS;HEADERS;DEFINES")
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
  target_compile_options(brume_${name} PRIVATE "SHELL:-include base/format_instance.h"
                                               $<$<BOOL:${arg_COLD}>:${BRUME_COLD}>)
  # Never built: it gives editors and the linter a command for each file by itself.
  add_library(brume_${name}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(target IN ITEMS brume_${name} brume_${name}_files)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
    target_include_directories(${target} SYSTEM PRIVATE ${arg_HEADERS})
    target_compile_definitions(${target} PRIVATE ${arg_DEFINES})
    target_link_libraries(${target} PUBLIC ${arg_USES} ${arg_SHOWS} PRIVATE ${arg_LINKS})
  endforeach()
endfunction()

# brume_tests(NAME [SHARDS count] [ALONE filter] [LINKS library...])
#
# Makes the test program NAME_tests from every source below the current folder, and adds it to the target `tests`.
# Its SHARDS run beside other tests. Those that GoogleTest's filter ALONE matches read clocks, and run by themselves.
function(brume_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SHARDS;ALONE" "LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE brume_test_support ${arg_LINKS})
  add_dependencies(tests ${name}_tests)
  if(arg_ALONE)
    add_test(NAME ${name}_alone COMMAND ${name}_tests --gtest_filter=${arg_ALONE})
    set_tests_properties(${name}_alone PROPERTIES RUN_SERIAL ON)
  endif()
  if(NOT arg_SHARDS)
    set(arg_SHARDS 1)
  endif()
  foreach(number RANGE 1 ${arg_SHARDS})
    math(EXPR index "${number} - 1")
    add_test(NAME ${name}_${number} COMMAND ${name}_tests --gtest_filter=-${arg_ALONE})
    # Threads that spin would hold the cores that another test's are waiting for.
    set_tests_properties(${name}_${number} PROPERTIES ENVIRONMENT
                         "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${index};OMP_WAIT_POLICY=passive")
  endforeach()
endfunction()
