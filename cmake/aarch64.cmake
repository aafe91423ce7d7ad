# Cross-compiles for 64-bit Arm, with tests under emulation. Debian: gcc-aarch64-linux-gnu,
# libc6-dev-arm64-cross and qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# The oldest core, so that the kernels cannot come to need a later extension unnoticed.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu)
