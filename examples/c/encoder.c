/* Runs an exported model from C99, and prints the first row of its result.
 *
 *   cinter compile examples/encoder_block.cir -o encoder.so
 *   cc -std=c99 -I. examples/c/encoder.c ./encoder.so -o encoder && ./encoder
 */
#include <stdio.h>
#include <stdlib.h>

#include "encoder.h"

static int64_t count_of(const struct CinterTensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  return count;
}

static float* allocate(struct CinterTensor* tensor) {
  tensor->bytes = count_of(tensor) * (int64_t)sizeof(float);
  tensor->data = malloc((size_t)tensor->bytes);
  return tensor->data;
}

static void check(int32_t status) {
  if (status == CINTER_OK) return;
  fprintf(stderr, "error: %s\n", encoder_last_error());
  exit(1);
}

int main(void) {
  encoder_model* model;
  check(encoder_create(2, 64 << 20, &model));

  /* The caller chooses each size that the model leaves open. */
  const struct CinterPort* port;
  encoder_inputs(&port);
  struct CinterTensor input = {.rank = port->rank};
  for (int axis = 0; axis < port->rank; ++axis)
    input.shape[axis] = port->shape[axis] < 0 ? 3 : port->shape[axis];
  float* x = allocate(&input);
  for (int64_t i = 0; i < count_of(&input); ++i) x[i] = (float)(i % 7) / 7;

  struct CinterTensor output = {0};
  check(encoder_output_shapes(model, &input, &output));
  float* y = allocate(&output);
  check(encoder_run(model, &input, &output));
  for (int64_t i = 0; i < output.shape[output.rank - 1]; ++i) printf("%.9g\n", y[i]);

  free(x);
  free(y);
  encoder_destroy(model);
  return 0;
}
