find_program(MPIRUN mpirun REQUIRED)

brume_tests(cli SHARDS 6 ALONE "Diagnose.*" LINKS brume_jobs)
add_dependencies(cli_tests brume leak stand_in_tpu)
target_compile_definitions(cli_tests PRIVATE BRUME_PROGRAM="$<TARGET_FILE:brume>"
                                             BRUME_STAND_IN_TPU="$<TARGET_FILE:stand_in_tpu>")
set_source_files_properties(hosts_test.cpp PROPERTIES COMPILE_DEFINITIONS BRUME_MPIRUN="${MPIRUN}")
set_source_files_properties(diagnose_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            "BRUME_MPIRUN=\"${MPIRUN}\";BRUME_LEAK=\"$<TARGET_FILE:leak>\"")

find_program(ZSH zsh)
if(ZSH)
  add_test(NAME zsh COMMAND ${ZSH} ${CMAKE_CURRENT_SOURCE_DIR}/completion_test.zsh $<TARGET_FILE:brume>)
  set_tests_properties(zsh PROPERTIES TIMEOUT 60)
endif()
