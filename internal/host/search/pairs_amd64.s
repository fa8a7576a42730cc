#include "textflag.h"

// PAIRS sets each byte of out for which both probes pass, in the 16 bytes at AX+offset.
#define PAIRS(offset, out) \
	MOVOU   offset(SI)(AX*1), out; \
	MOVOU   offset(DI)(AX*1), X6;  \
	POR     X1, out;               \
	POR     X3, X6;                \
	PCMPEQB X0, out;               \
	PCMPEQB X2, X6;                \
	PAND    X6, out

// func skipBlocks(p, q []byte, first, second probe) int
TEXT ·skipBlocks(SB), NOSPLIT, $0-88
	MOVQ       p_base+0(FP), SI
	MOVQ       p_len+8(FP), CX
	MOVQ       q_base+24(FP), DI
	MOVQ       first_want+48(FP), X0
	MOVQ       first_fold+56(FP), X1
	MOVQ       second_want+64(FP), X2
	MOVQ       second_fold+72(FP), X3
	PUNPCKLQDQ X0, X0
	PUNPCKLQDQ X1, X1
	PUNPCKLQDQ X2, X2
	PUNPCKLQDQ X3, X3
	ANDQ       $-32, CX
	XORQ       AX, AX

loop:
	CMPQ     AX, CX
	JGE      done
	PAIRS(0, X4)
	PAIRS(16, X5)
	POR      X5, X4
	PMOVMSKB X4, DX
	TESTL    DX, DX
	JNZ      done
	ADDQ     $32, AX
	JMP      loop

done:
	MOVQ AX, ret+80(FP)
	RET
