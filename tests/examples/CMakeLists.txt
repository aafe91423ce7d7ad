plait_pytest(examples .)

# It needs transformers, and two models from the Hugging Face hub.
plait_pytest(examples_with_models test_generate.py -m slow)
if(TEST examples_with_models)
  set_tests_properties(examples_with_models PROPERTIES LABELS slow TIMEOUT 1800)
endif()
