add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                              ${PROJECT_SOURCE_DIR}/examples/new_model -G ${CMAKE_GENERATOR}
                              -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})

# Never built here: it gives the linter a command for the example.
add_library(example_files OBJECT ${PROJECT_SOURCE_DIR}/examples/new_model/new_model.cpp)
target_link_libraries(example_files PRIVATE brume_diffusion)
