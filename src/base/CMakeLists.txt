find_package(indicators 2.3 REQUIRED)
find_package(nlohmann_json 3.12 REQUIRED)
find_package(spdlog 1.17 REQUIRED)

brume_layer(base LINKS indicators::indicators spdlog::spdlog OpenMP::OpenMP_CXX)
target_link_libraries(brume_base PUBLIC nlohmann_json::nlohmann_json)
