find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)

brume_layer(engine USES graph LINKS DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
