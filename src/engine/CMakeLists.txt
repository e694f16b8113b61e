find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)

brume_layer(engine USES graph LINKS DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
# The kernels gain nothing from these instruction sets over the next lower one, and each is compiled separately.
target_compile_definitions(brume_engine PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")
