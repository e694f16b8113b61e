find_program(MPIRUN mpirun REQUIRED)

brume_tests(cluster LINKS brume_cluster OpenMP::OpenMP_CXX)
target_compile_definitions(cluster_tests PRIVATE BRUME_MPIRUN="${MPIRUN}")
set_tests_properties(cluster_1 PROPERTIES RUN_SERIAL ON) # its hosts give up on each other within seconds
