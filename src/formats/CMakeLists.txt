find_package(ICU 78 REQUIRED COMPONENTS uc i18n)
find_package(PkgConfig REQUIRED)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp>=8.18)

brume_layer(formats USES base storage LINKS ICU::uc ICU::i18n PkgConfig::vips)
