brume_tests(engine LINKS brume_models brume_diffusion)
# The reference does its arithmetic element by element.
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O1)
