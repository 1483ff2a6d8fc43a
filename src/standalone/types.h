#ifndef CINTER_TYPES_1
#define CINTER_TYPES_1

#include <stdint.h>

/* What a call gives. */
#define CINTER_OK 0
#define CINTER_BAD_INPUT 1
#define CINTER_RESOURCES 2 /* The machine lacks something, or the memory limit was met. */
#define CINTER_INTERNAL 3
#define CINTER_ASSERTION 4 /* One of the model's own assertions failed. */
#define CINTER_TOO_SMALL 5 /* An output's buffer is too small for the shape that it now has. */

#define CINTER_MAX_RANK 16

/* An input or an output of a model. */
struct CinterPort {
  const char* name;
  const char* dtype; /* "f32", "i64", "bool" and so on. A bool is a byte that holds 0 or 1. */
  int32_t element_bytes;
  int32_t rank;
  int64_t shape[CINTER_MAX_RANK];     /* -1 where a size varies. */
  const char* sizes[CINTER_MAX_RANK]; /* There, its name or formula. Else null. */
};

/* Dense elements in row-major order, in host memory. */
struct CinterTensor {
  void* data;
  int64_t bytes; /* How many there are at `data`. */
  int32_t rank;
  int64_t shape[CINTER_MAX_RANK];
};

#endif

#ifndef CINTER_TYPES_2
#define CINTER_TYPES_2

/* When a run gives up, with CINTER_RESOURCES. It looks every few milliseconds. */
struct CinterLimits {
  double seconds;        /* From the call. 0 means no deadline. */
  const int32_t* cancel; /* Any thread may make this nonzero. It may be null. */
};

/* In a session, this output of each run is this input of the next. */
struct CinterState {
  const char* output;
  const char* input;
};

#endif
