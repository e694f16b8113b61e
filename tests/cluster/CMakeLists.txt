find_program(MPIRUN mpirun REQUIRED)

brume_tests(cluster LINKS brume_cluster OpenMP::OpenMP_CXX)
target_compile_definitions(cluster_tests PRIVATE BRUME_MPIRUN="${MPIRUN}")
