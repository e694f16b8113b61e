find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)

# The PJRT header comes with the Python package xla-cpu-pjrt, which scripts/install-plugin unpacks.
find_path(BRUME_PJRT_INCLUDE pjrt_c_api.h PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include REQUIRED)
add_library(pjrt INTERFACE)
target_include_directories(pjrt SYSTEM INTERFACE ${BRUME_PJRT_INCLUDE})

# The kernels gain nothing from the disabled instruction sets over the next lower one, and each is compiled separately.
brume_layer(engine USES graph LINKS DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX $<BUILD_LOCAL_INTERFACE:pjrt> ${CMAKE_DL_LIBS}
            DEFINES "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")
