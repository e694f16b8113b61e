add_library(stand_in_tpu MODULE stand_in_tpu.cpp hosts.cpp driver.cpp)
target_link_libraries(stand_in_tpu PRIVATE pjrt ${CMAKE_DL_LIBS})
