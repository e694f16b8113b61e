find_package(CLI11 2.7 CONFIG REQUIRED)

add_executable(brume main.cpp completion.cpp)
target_compile_options(brume PRIVATE ${BRUME_COLD})
target_link_libraries(brume PRIVATE brume_jobs CLI11::CLI11)

install(TARGETS brume COMPONENT program)
install(FILES ${PROJECT_SOURCE_DIR}/configs/completion.bash DESTINATION share/bash-completion/completions RENAME brume
        COMPONENT program)
