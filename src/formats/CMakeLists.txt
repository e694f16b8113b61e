find_package(Arrow 25 REQUIRED)
find_package(Parquet 25 REQUIRED)
find_package(Crc32c 1.1 REQUIRED)
find_package(GIF 5.2 REQUIRED)
find_package(LibArchive 3.8 REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(ICU 78 REQUIRED COMPONENTS uc i18n)
find_package(yaml-cpp 0.8 REQUIRED)
find_package(libzip 1.11 REQUIRED)
# Not its package file, which insists on Boost.
find_path(msgpack_headers msgpack.hpp REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece>=0.2)
pkg_check_modules(images REQUIRED IMPORTED_TARGET lcms2 libexif libheif libhwy libjpeg libpng libtiff-4 libwebp libwebpdemux
                  pangoft2)
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec>=63 libavformat>=63 libavutil libswscale>=10)

brume_layer(formats USES base storage
            LINKS ICU::uc ICU::i18n libzip::zip OpenMP::OpenMP_CXX PkgConfig::sentencepiece
                  Arrow::arrow_shared Parquet::parquet_shared Crc32c::crc32c LibArchive::LibArchive
                  protobuf::libprotobuf yaml-cpp::yaml-cpp PkgConfig::images GIF::GIF PkgConfig::ffmpeg
            HEADERS ${msgpack_headers} DEFINES MSGPACK_NO_BOOST ${BRUME_FEWEST_TARGETS})
