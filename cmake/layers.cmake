# Highway's kernels are compiled once for each instruction set, and gain nothing from these over the next lower one.
set(BRUME_FEWER_TARGETS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")
# Nor from two more, unless they multiply in bfloat16.
string(REPLACE ")" "|HWY_AVX3_ZEN4|HWY_AVX3_SPR)" BRUME_FEWEST_TARGETS ${BRUME_FEWER_TARGETS})

# Code that mostly directs the work of other code is optimised less, and builds a quarter sooner.
set(BRUME_COLD $<$<CONFIG:Release>:-O1>)

include(${CMAKE_CURRENT_LIST_DIR}/groups.cmake)

# brume_layer(NAME [COLD [subfolder...]] [USES layer...] [LINKS library...] [SHOWS library...] [HEADERS folder...]
#             [DEFINES macro...])
#
# Makes the static library brume_NAME from every source below the current folder. USES are lower layers, which
# must exist already. The rest are third-party: only those that it SHOWS appear in the layer's headers.
# A COLD layer, or subfolder with groups of its own, does little of the work of a step itself.
function(brume_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COLD;USES;LINKS;SHOWS;HEADERS;DEFINES")
  list(TRANSFORM arg_USES PREPEND brume_)
  foreach(lower IN LISTS arg_USES)
    if(NOT TARGET ${lower})
      message(FATAL_ERROR "Layer ${name} may not use ${lower}, which is not below it.")
    endif()
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  brume_write_groups(groups ${sources})
  add_library(brume_${name} STATIC ${groups})
  set_target_properties(brume_${name} PROPERTIES EXPORT_NAME ${name} EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(brume_${name} PRIVATE -Wno-subobject-linkage) # it takes included sources for headers
  target_compile_options(brume_${name} PRIVATE "SHELL:-include base/format_instance.h")
  if(COLD IN_LIST arg_KEYWORDS_MISSING_VALUES)
    target_compile_options(brume_${name} PRIVATE ${BRUME_COLD})
  endif()
  foreach(part IN LISTS arg_COLD)
    set(cold ${groups})
    list(FILTER cold INCLUDE REGEX "/${part}_[0-9]+\\.cpp$")
    set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS ${BRUME_COLD})
  endforeach()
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
