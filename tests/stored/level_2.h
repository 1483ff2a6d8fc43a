/* A model that Cinter exported.

   model           version_1.cir
   xxh128          e6c6cb375802ace9d4f7621af7c719ea
   cpus            x86-64
   precision       f32
   cinter_version  0.1.0

   Many threads may use a model at once, and one at a time may use a session. */
#ifndef stored_H
#define stored_H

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

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stored_model stored_model;
typedef struct stored_session stored_session;

/* The version of this interface, which is 1. Functions that are added raise only its level. */
int32_t stored_api_version(void);
/* It is 2. Level 1 lacks this, cpu, run_within and sessions. */
int32_t stored_api_level(void);

/* The CPU whose kernels this machine gets, or null if it can run none. */
const char* stored_cpu(void);

/* These return the port count and set `ports`, which stays valid while the library is loaded. */
int32_t stored_inputs(const struct CinterPort** ports);
int32_t stored_outputs(const struct CinterPort** ports);

/* Checks the CPU and packs the weights. 0 threads means one for each CPU. `memory_limit` is the
   most bytes that one run may allocate, or 0 for no limit. */
int32_t stored_create(int32_t threads, int64_t memory_limit, stored_model** model);

/* Sets each output's rank and shape from those of the inputs, and reads no data. A size that
   depends on data is -1. Both arrays are in the order of the ports. */
int32_t stored_output_shapes(
    const stored_model* model, const struct CinterTensor* inputs, struct CinterTensor* outputs);

/* Writes each output to its `data`, which may overlap no other, and sets its rank and shape. */
int32_t stored_run(
    const stored_model* model, const struct CinterTensor* inputs, struct CinterTensor* outputs);

/* The same, unless it meets one of `limits`. That may be null. */
int32_t stored_run_within(const stored_model* model, const struct CinterTensor* inputs,
                            struct CinterTensor* outputs, const struct CinterLimits* limits);

/* A session keeps `state` from one run to the next. It must not outlive its model. */
int32_t stored_session_create(const stored_model* model, const struct CinterState* state,
                                int32_t count, stored_session** session);

/* As run_within, with all the ports. An input that is state has null `data`, unless it is to replace
   that state. At first the state is zeros, with size 0 on each axis that no input settles. An output
   that is state gets its shape, and is copied only if it has `data`. A run that fails leaves the
   state as it was. */
int32_t stored_session_run(stored_session* session, const struct CinterTensor* inputs,
                             struct CinterTensor* outputs, const struct CinterLimits* limits);

/* These accept null. */
void stored_session_reset(stored_session* session);
void stored_session_destroy(stored_session* session);

/* Why this thread's latest failed call failed. */
const char* stored_last_error(void);

/* Accepts null. Destroying the library's last model joins all its threads. */
void stored_destroy(stored_model* model);

#ifdef __cplusplus
}
#endif

#endif
