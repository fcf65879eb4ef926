# Writes the file TEXT to the file LITERAL as a C++ string literal.
file(READ ${TEXT} content)
file(WRITE ${LITERAL} "R\"embedded(${content})embedded\"\n")
