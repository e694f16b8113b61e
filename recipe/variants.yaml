cxx_compiler: [gxx]
cxx_compiler_version: ["16"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.34"] # the oldest glibc that the package runs on
