if(NOT PLAIT_SERVICE)
  return()
endif()

add_executable(appender appender.c)
target_link_libraries(appender PRIVATE libplait)
set_target_properties(appender PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(here ${CMAKE_CURRENT_SOURCE_DIR})
plait_pytest(service.workers test_workers.py ${here}/test_limits.py)
plait_pytest(service.state test_state.py ${here}/test_resending.py ${here}/test_keys.py)
plait_pytest(service.chaos test_chaos.py ${here}/test_soak.py)
plait_pytest(service.slow . -m slow -s)
set_tests_properties(service.slow PROPERTIES LABELS slow RUN_SERIAL TRUE TIMEOUT 3600)
