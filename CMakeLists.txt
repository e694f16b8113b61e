cmake_minimum_required(VERSION 4.4)
project(brume VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Brume needs GCC 16 or later; ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # an installed program keeps the libraries that it was built with
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Designated initialisers that leave members at their defaults are the house style.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow=local -Wno-missing-field-initializers)

include(cmake/layers.cmake)

# The OpenMP runtime that oneDNN was installed with, rather than the compiler's copy.
find_library(OpenMP_gomp_LIBRARY gomp)
find_package(OpenMP REQUIRED)

# In order: a layer may link only those before it.
foreach(layer IN ITEMS base graph engine nn models diffusion storage formats config cluster data monitor families jobs cli)
  add_subdirectory(src/${layer})
endforeach()

include(cmake/install.cmake)

option(BUILD_TESTING "Offers the tests and the benchmarks" ON)
if(BUILD_TESTING)
  add_subdirectory(bench)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
