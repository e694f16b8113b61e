find_package(ICU 78 REQUIRED COMPONENTS uc)

brume_layer(monitor COLD USES formats config engine LINKS ICU::uc)
