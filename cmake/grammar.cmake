# The library tilec_grammar: the lexer and parser that ANTLR generates, as "TileLexer.h" and "TileParser.h".
find_program(TILEC_JAVA java REQUIRED)
find_file(TILEC_ANTLR_JAR NAMES antlr4-4.13.1-complete.jar antlr4.jar PATH_SUFFIXES lib share/java REQUIRED)
find_library(TILEC_ANTLR_RUNTIME libantlr4-runtime.a REQUIRED)
find_path(TILEC_ANTLR_INCLUDE antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/grammar)
set(parser ${generated}/TileLexer.cpp ${generated}/TileLexer.h ${generated}/TileParser.cpp ${generated}/TileParser.h)
add_custom_command(OUTPUT ${parser} DEPENDS grammar/Tile.g4 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/grammar VERBATIM
  COMMAND ${TILEC_JAVA} -jar ${TILEC_ANTLR_JAR} -Dlanguage=Cpp -no-listener -no-visitor -Werror
          -package tilec::grammar -o ${generated} Tile.g4)

add_library(tilec_grammar STATIC ${parser})
target_compile_options(tilec_grammar PRIVATE -w)
target_include_directories(tilec_grammar SYSTEM PUBLIC ${generated} ${TILEC_ANTLR_INCLUDE})
target_link_libraries(tilec_grammar PUBLIC ${TILEC_ANTLR_RUNTIME} Threads::Threads)
