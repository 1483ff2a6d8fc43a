/* A model that Cinter exported. Many threads may call any of this at once, but for destroy. */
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

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stored_model stored_model;

/* The version of this interface, which is 1. */
int32_t stored_api_version(void);

/* These give the count of ports, and point at the first. They last as long as the library. */
int32_t stored_inputs(const struct CinterPort** ports);
int32_t stored_outputs(const struct CinterPort** ports);

/* Checks the CPU and packs the weights. 0 threads means one for each CPU. `memory_limit` is the most
   bytes that one run may allocate, or 0 for no limit. */
int32_t stored_create(int32_t threads, int64_t memory_limit, stored_model** model);

/* Sets each output's rank and shape from those of the inputs, and reads no data. A size that depends
   on data is -1. Both arrays are in the order of the ports. */
int32_t stored_output_shapes(
    const stored_model* model, const struct CinterTensor* inputs, struct CinterTensor* outputs);

/* Writes each output to its `data`, which may overlap no other, and sets its rank and shape. */
int32_t stored_run(
    const stored_model* model, const struct CinterTensor* inputs, struct CinterTensor* outputs);

/* Why this thread's latest failed call failed. */
const char* stored_last_error(void);

/* It takes null. Once the library's last model is gone, all its threads have been joined. */
void stored_destroy(stored_model* model);

#ifdef __cplusplus
}
#endif

#endif
