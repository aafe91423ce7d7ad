plait_library(cpu plait_core)
file(GLOB quantized CONFIGURE_DEPENDS quantized/*.c)
target_sources(plait_cpu PRIVATE ${quantized})

# Each file in isa/ compiles the kernels for one instruction set and precision, and is empty on other
# architectures. They are optimised in every kind of build, as their variants exist only after inlining.
file(GLOB tables CONFIGURE_DEPENDS isa/*.c)
target_sources(plait_cpu PRIVATE ${tables})
if(PLAIT_SANITIZE)
  set_source_files_properties(${tables} PROPERTIES COMPILE_OPTIONS "-O1;-g1")
else()
  set_source_files_properties(${tables} PROPERTIES COMPILE_OPTIONS -O3)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set_property(SOURCE isa/avx2_f32.c isa/avx2_f64.c isa/avx2_quantized.c APPEND PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE isa/avx512_f32.c isa/avx512_f64.c isa/avx512_bf16.c
    isa/avx512_quantized.c isa/avx512_vnni_quantized.c
    APPEND PROPERTY COMPILE_OPTIONS ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set_property(SOURCE isa/avx512_bf16.c APPEND PROPERTY COMPILE_OPTIONS -mavx512bf16)
  set_property(SOURCE isa/avx512_vnni_quantized.c APPEND PROPERTY COMPILE_OPTIONS -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE isa/neon_dotprod_quantized.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()
