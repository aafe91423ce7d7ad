add_library(plait_bench_shim MODULE shim.c)
target_link_libraries(plait_bench_shim PRIVATE plait_backends)
