find_package(ICU 78 REQUIRED COMPONENTS uc i18n)
find_package(libzip 1.11 REQUIRED)
# Not its package file, which insists on Boost.
find_path(msgpack_headers msgpack.hpp REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece>=0.2)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp>=8.18)

brume_layer(formats USES base storage
            LINKS ICU::uc ICU::i18n libzip::zip OpenMP::OpenMP_CXX PkgConfig::sentencepiece PkgConfig::vips)
target_include_directories(brume_formats SYSTEM PRIVATE ${msgpack_headers})
target_compile_definitions(brume_formats PRIVATE MSGPACK_NO_BOOST)
