# Fails if a name that was given to the library LIBRARY is in every one of the files LISTS, which `tilec emit --unused`
# wrote. A name may serve just one of a library's sources, but one that serves none is a mistake.
cmake_minimum_required(VERSION 3.25)

list(POP_FRONT LISTS first)
file(STRINGS "${first}" unused)
foreach(other IN LISTS LISTS)
  file(STRINGS "${other}" names)
  foreach(name IN LISTS unused)
    if(NOT name IN_LIST names)
      list(REMOVE_ITEM unused "${name}")
    endif()
  endforeach()
endforeach()
if(NOT "${unused}" STREQUAL "")
  list(JOIN unused ", " unused)
  message(FATAL_ERROR "No source of ${LIBRARY} has a kernel, parameter, size or tensor named: ${unused}")
endif()
