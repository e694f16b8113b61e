find_package(CURL 8.18 REQUIRED)
find_package(OpenSSL 3.5 REQUIRED COMPONENTS Crypto)

brume_layer(storage COLD USES base LINKS CURL::libcurl OpenSSL::Crypto)
