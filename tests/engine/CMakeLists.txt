brume_tests(engine LINKS brume_nn)
# The reference does its arithmetic element by element.
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O1)
