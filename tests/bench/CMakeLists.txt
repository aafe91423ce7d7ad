plait_pytest(bench .)

# It needs the peers.
plait_pytest(bench_peers test_with_peers.py -m slow)
if(TEST bench_peers)
  set_tests_properties(bench_peers PROPERTIES LABELS slow)
endif()
