#if !defined HOTLOOP_VECTOR_BYTES && !defined __AVX2__
#define HOTLOOP_VECTOR_BYTES 16
#endif
#if defined __AVX512BW__ && !defined __clang__
#pragma GCC target("prefer-vector-width=512")
#endif
#if defined __linux__ && !defined _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* for madvise */
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-parameter"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized" /* of a vector that is filled lane by lane */
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
