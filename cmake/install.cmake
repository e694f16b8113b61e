# The library for other programs: the layers that define, train and sample a model. src/cli installs the program.
include(CMakePackageConfigHelpers)

foreach(layer IN ITEMS base graph engine nn models diffusion)
  install(TARGETS brume_${layer} EXPORT brume COMPONENT library INCLUDES DESTINATION include/brume)
  install(DIRECTORY src/${layer} DESTINATION include/brume COMPONENT library FILES_MATCHING PATTERN *.h)
endforeach()
target_compile_features(brume_base INTERFACE cxx_std_23)

set(package lib/cmake/brume)
install(EXPORT brume NAMESPACE brume:: FILE brume-targets.cmake DESTINATION ${package} COMPONENT library)
configure_file(cmake/brume-config.cmake.in brume-config.cmake @ONLY)
write_basic_package_version_file(brume-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/brume-config.cmake ${PROJECT_BINARY_DIR}/brume-config-version.cmake
        DESTINATION ${package} COMPONENT library)
