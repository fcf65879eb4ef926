// The tile language. Every decision needs at most two tokens, so the parser runs in ANTLR's fast (SLL) mode.
grammar Tile;

// ---- Files

file : item* EOF;

item : kernel | function | constant | encoding | schedule | include;

include : 'import' STRING ';';

constant : 'const' name '=' expression ';';

kernel : 'kernel' name parameters? inputs=slots ('->' outputs=slots)? block;

parameters : '<' (parameter (',' parameter)* ','?)? '>';

parameter : name ('=' setting | 'in' list);

// Between angle brackets, an expression with a looser operator than `+` stands in parentheses.
setting : sum (open='<' (setting (',' setting)* ','?)? '>')?;

slots : '(' (slot (',' slot)* ','?)? ')';

slot : inout='inout'? name ':' type optional='?'? ('as' setting ('pad' pad=sum)?)? ('=' expression)?;

type : name list?;

encoding : 'encoding' name parameters? '(' names? ')' '=' list ';';

schedule : 'schedule' subject=name ('for' target=name)? ('when' expression)? '{' scheduleLine* '}';

scheduleLine : knob ';';

knob : (INTEGER '.')? name ('.' name)? '=' expression;

function : annotation* 'fn' name ('[' names? ']')? '(' (variable (',' variable)* ','?)? ')' ('->' results)? block;

annotation : '@' name '(' STRING ')';

variable : name (':' type)?;

results : type | '(' type (',' type)* ','? ')';

// What the command line gives: the value of `-D NAME=VALUE`, and a `--set` line.
definedValue : setting EOF;

setLine : knob ';'? EOF;

// ---- Statements

block : '{' statement* '}';

statement
  : keyword=('let' | 'var') (variable | '(' names ')') '=' expression ';'
  | keyword='axis' bindings ';'
  | keyword='temp' variable ('=' expression)? ';'
  | keyword='parallel' bindings? block
  | keyword='for' bindings block
  | keyword='while' expression block
  | keyword='break' ';'
  | keyword='return' expression? ';'
  | keyword='require' expression ';'
  | conditional
  | function
  | expression (assignment expression)? ';'
  ;

conditional : 'if' expression block ('else' (conditional | block))?;

assignment : '=' | '+=' | '-=' | '*=' | '/=' | '%=' | '&=' | '|=' | '^=' | '<<=' | '>>=';

bindings : binding (',' binding)* ','?;

binding : name 'in' expression;

// ---- Expressions, loosest first

expression : choice ('..' choice)?;

choice : disjunction ('?' choice ':' choice)?;

disjunction : conjunction ('||' conjunction)*;

conjunction : comparison ('&&' comparison)*;

// A chain is read so that it can be refused in plain words.
comparison : bitOr (('==' | '!=' | '<' | '<=' | '>' | '>=') bitOr)*;

bitOr : bitXor ('|' bitXor)*;

bitXor : bitAnd ('^' bitAnd)*;

bitAnd : shift ('&' shift)*;

// `>>` is two tokens, since it also closes `<E = Blocked<8, 4>>`.
shift : sum (('<<' | '>' '>') sum)*;

sum : product (('+' | '-') product)*;

product : unary (('*' | '/' | '%') unary)*;

// `a[i] ?? b[i] ?? 0` groups to the right.
unary : signs+=('-' | '!' | '~')* primary suffix* ('??' unary)?;

suffix
  : open='[' (subscript (',' subscript)* ','?)? ']'
  | open='(' expressions? ')'
  | open='.' name
  ;

subscript : (name relation=('in' | '='))? expression;

primary : INTEGER | REAL | STRING | name | list | '(' expressions ')';

list : '[' expressions? ']';

expressions : expression (',' expression)* ','?;

names : name (',' name)* ','?;

// Only `if else for while break parallel let var return require` are reserved.
name
  : NAME | 'kernel' | 'fn' | 'const' | 'encoding' | 'schedule' | 'import' | 'axis' | 'temp' | 'in' | 'inout' | 'as'
  | 'pad' | 'when'
  ;

// ---- Tokens

NAME : [a-zA-Z_] [a-zA-Z0-9_]*;

INTEGER : [0-9]+ | '0' [xX] [0-9a-fA-F]+;

REAL : [0-9]+ ('.' [0-9]+ EXPONENT? | EXPONENT);

fragment EXPONENT : [eE] [+-]? [0-9]+;

STRING : '"' CHARACTER* '"';

fragment CHARACTER : ~["\\\n] | '\\' ~'\n';

COMMENT : ('//' ~'\n'* | '/*' INSIDE_COMMENT '*'+ '/') -> channel(HIDDEN);

fragment INSIDE_COMMENT : (~'*' | '*'+ ~[*/])*;

SPACE : [ \t\n\f]+ -> skip;

// Mistakes are tokens too, so that each gets a message of its own.
BAD_NUMBER : (INTEGER | REAL) NAME;

OPEN_STRING : '"' CHARACTER*;

OPEN_COMMENT : '/*' INSIDE_COMMENT '*'*;

STRAY : .;
