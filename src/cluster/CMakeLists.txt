find_package(OpenSSL 3.5 REQUIRED COMPONENTS Crypto)
find_path(ASIO_HEADERS asio.hpp REQUIRED)
find_path(OPEN_MPI_HEADERS mpi.h REQUIRED) # the library is loaded only by jobs that use it

brume_layer(cluster USES engine config LINKS OpenSSL::Crypto OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
            HEADERS ${ASIO_HEADERS} ${OPEN_MPI_HEADERS})
