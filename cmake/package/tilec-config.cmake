include("${CMAKE_CURRENT_LIST_DIR}/tilec-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tilec-add-library.cmake")
