/* Runs an exported model from C99, and prints the first row of its result.
 *
 *   cinter compile examples/encoder_block.cir -o encoder.so
 *   cc -std=c99 -I. examples/c/encoder.c encoder.so -Wl,-rpath,'$ORIGIN' -o encoder && ./encoder
 */
#include "encoder.h"

#include <stdio.h>
#include <stdlib.h>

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
  const struct CinterPort* ports;
  const int count = encoder_inputs(&ports);
  struct CinterTensor* inputs = calloc((size_t)count, sizeof *inputs);
  for (int i = 0; i < count; ++i) {
    inputs[i].rank = ports[i].rank;
    for (int axis = 0; axis < ports[i].rank; ++axis)
      inputs[i].shape[axis] = ports[i].shape[axis] < 0 ? 3 : ports[i].shape[axis];
    float* x = allocate(&inputs[i]);
    for (int64_t k = 0; k < count_of(&inputs[i]); ++k) x[k] = (float)(k % 7) / 7;
  }

  struct CinterTensor output = {0};
  check(encoder_output_shapes(model, inputs, &output));
  float* y = allocate(&output);
  check(encoder_run(model, inputs, &output));
  for (int64_t k = 0; k < output.shape[output.rank - 1]; ++k) printf("%.9g\n", y[k]);

  for (int i = 0; i < count; ++i) free(inputs[i].data);
  free(inputs);
  free(y);
  encoder_destroy(model);
  return 0;
}
