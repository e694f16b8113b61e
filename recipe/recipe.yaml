# The conda package: rattler-build build --recipe recipe --channel conda-forge
context:
  version: 0.1.0

package:
  name: brume
  version: ${{ version }}

source:
  path: ..

build:
  number: 0
  script:
    # Only the PJRT header is needed from it. Plugins are installed beside the program, by those who want them.
    - env -u PIP_NO_INDEX python -m pip install --no-deps --target pjrt --requirement scripts/plugins/cpu.txt
    - >-
      cmake $CMAKE_ARGS -S . -B package-build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=$PREFIX
      -DCMAKE_PREFIX_PATH=$PREFIX -DBRUME_PJRT_INCLUDE=$SRC_DIR/pjrt/xla_plugins/xla_cpu_pjrt/include
      -DBUILD_TESTING=OFF --compile-no-warning-as-error
    - cmake --build package-build --target brume --parallel $CPU_COUNT
    - cmake --install package-build --component program

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=4.4
    - ninja
    - pkg-config
    - pip
  # Those of environment.yml that the program needs.
  host:
    - libgomp >=16
    - onednn >=3.13 omp_*
    - libhwy >=1.4
    - libarrow >=25 *cpu
    - libparquet >=25 *cpu
    - libprotobuf >=7
    - libcrc32c >=1.1
    - libarchive >=3.8
    - libjpeg-turbo >=3.1
    - libpng >=1.6
    - libtiff >=4.7
    - giflib >=5.2
    - libwebp-base >=1.6
    - libheif >=1.23
    - libexif >=0.6
    - lcms2 >=2.16
    - pango >=1.56
    - expat
    - zlib
    - glib
    - xorg-xorgproto
    - ffmpeg >=9 lgpl_*
    - icu >=78
    - libsentencepiece >=0.2
    - libzip >=1.11
    - msgpack-cxx >=7
    - nlohmann_json >=3.12
    - yaml-cpp >=0.8
    - xxhash >=0.8
    - libcurl >=8.18
    - openssl >=3.5
    - openmpi >=5
    - asio >=1.36
    - cli11 >=2.7
    - spdlog >=1.17
    - indicators >=2.3
  # The rest follow from those above, but not these builds.
  run:
    - libgomp
    - onednn * omp_*
    - libarrow * *cpu
    - ffmpeg * lgpl_*

tests:
  - script:
      - brume --version
      - brume train quickstart max_train_steps=20

about:
  summary: Trains and samples Stable Diffusion, SDXL, Flux and Wan on CPUs, GPUs and TPUs
