if(NOT PLAIT_SERVICE)
  return()
endif()

add_library(plan_scene STATIC scene.c simulator.c)
target_link_libraries(plan_scene PUBLIC plait_plan plait_backends PkgConfig::CMOCKA)
foreach(name any_sharding choices large_clusters)
  plait_c_test(plan_${name} test_${name}.c plan_scene)
endforeach()
