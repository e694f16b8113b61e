# brume_layer(NAME [USES layer...] [LINKS library...])
#
# Makes the static library brume_NAME from every source below the current folder. USES are lower layers, which
# must exist already. LINKS are third-party libraries, which stay out of the layer's headers.
function(brume_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(brume_${name} STATIC ${sources})
  target_include_directories(brume_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  foreach(lower IN LISTS arg_USES)
    if(NOT TARGET brume_${lower})
      message(FATAL_ERROR "Layer ${name} may not use ${lower}, which is not below it.")
    endif()
    target_link_libraries(brume_${name} PUBLIC brume_${lower})
  endforeach()
  target_link_libraries(brume_${name} PRIVATE ${arg_LINKS})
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
