find_package(Arrow 25 CONFIG REQUIRED)
find_package(ICU 78 REQUIRED COMPONENTS uc)

brume_layer(data USES base formats LINKS Arrow::arrow_shared ICU::uc)
