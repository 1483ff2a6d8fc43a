/* Runs the exported library "model" on the bytes of standard input, and writes those of its result.
 * The arguments are the shape of its one input. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void allocate(struct CinterTensor* tensor, const struct CinterPort* port) {
  tensor->bytes = port->element_bytes;
  for (int axis = 0; axis < tensor->rank; ++axis) tensor->bytes *= tensor->shape[axis];
  tensor->data = malloc((size_t)tensor->bytes);
}

static void check(int32_t status) {
  if (status == CINTER_OK) return;
  fprintf(stderr, "error: %s\n", model_last_error());
  exit(1);
}

int main(int count, char** arguments) {
  model_model* model;
  check(model_create(2, 0, &model));
  fprintf(stderr, "kernels for %s\n", model_cpu());
  const struct CinterPort* port;
  struct CinterTensor x = {.rank = count - 1};
  for (int axis = 0; axis < x.rank; ++axis) x.shape[axis] = atoi(arguments[1 + axis]);
  model_inputs(&port);
  allocate(&x, port);
  if (fread(x.data, 1, (size_t)x.bytes, stdin) != (size_t)x.bytes) return 2;

  struct CinterTensor y = {0};
  check(model_output_shapes(model, &x, &y));
  model_outputs(&port);
  allocate(&y, port);
  check(model_run(model, &x, &y));
  fwrite(y.data, 1, (size_t)y.bytes, stdout);
  model_destroy(model);
  return 0;
}
