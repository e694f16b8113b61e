brume_tests(cli LINKS brume_jobs)
add_dependencies(cli_tests brume)
target_compile_definitions(cli_tests PRIVATE BRUME_PROGRAM="$<TARGET_FILE:brume>")
