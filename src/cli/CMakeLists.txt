find_package(CLI11 2.7 CONFIG REQUIRED)

add_executable(brume main.cpp)
target_compile_definitions(brume PRIVATE BRUME_VERSION="${PROJECT_VERSION}")
target_link_libraries(brume PRIVATE brume_jobs CLI11::CLI11)
