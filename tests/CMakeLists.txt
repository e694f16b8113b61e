find_package(GTest 1.18 CONFIG REQUIRED)

add_custom_target(tests)
# Test bodies do little work themselves, and compile several times faster unoptimised.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(brume_test_support STATIC ${support})
target_include_directories(brume_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(brume_test_support PRIVATE BRUME_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(brume_test_support PUBLIC brume_engine GTest::gmock_main)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
