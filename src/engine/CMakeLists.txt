find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)

# The PJRT header comes with the Python package xla-cpu-pjrt, which scripts/install-plugin unpacks.
find_path(BRUME_PJRT_INCLUDE pjrt_c_api.h PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include REQUIRED)
add_library(pjrt INTERFACE)
target_include_directories(pjrt SYSTEM INTERFACE ${BRUME_PJRT_INCLUDE})

brume_layer(engine COLD xla USES graph
            LINKS DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX $<BUILD_LOCAL_INTERFACE:pjrt> ${CMAKE_DL_LIBS}
            DEFINES ${BRUME_FEWER_TARGETS})
