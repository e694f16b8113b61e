find_package(ICU 78 REQUIRED COMPONENTS uc i18n)
find_package(libzip 1.11 REQUIRED)
find_package(msgpack-cxx 7 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece>=0.2)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp>=8.18)

brume_layer(formats USES base storage
            LINKS ICU::uc ICU::i18n libzip::zip msgpack-cxx PkgConfig::sentencepiece PkgConfig::vips)
