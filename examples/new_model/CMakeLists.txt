cmake_minimum_required(VERSION 4.4)
project(new_model LANGUAGES CXX)

find_package(brume 0.1 CONFIG REQUIRED)

add_executable(new_model new_model.cpp)
target_link_libraries(new_model PRIVATE brume::diffusion)
