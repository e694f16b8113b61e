find_package(hwy 1.4 CONFIG REQUIRED)
find_package(indicators 2.3 REQUIRED)
find_package(nlohmann_json 3.12 REQUIRED)
find_package(spdlog 1.17 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)

brume_layer(base LINKS hwy::hwy indicators::indicators spdlog::spdlog OpenMP::OpenMP_CXX PkgConfig::xxhash
            SHOWS nlohmann_json::nlohmann_json DEFINES BRUME_VERSION="${PROJECT_VERSION}" ${BRUME_FEWEST_TARGETS})
