/* Prints the embedding of the token ids in its arguments. Lesson 9 exports the library. */
#include <stdio.h>
#include <stdlib.h>

#include "embedder.h"

enum { kMostTokens = 512, kWidth = 384 };

static void check(int32_t status) {
  if (status == CINTER_OK) return;
  fprintf(stderr, "error: %s\n", embedder_last_error());
  exit(1);
}

int main(int count, char** arguments) {
  int64_t ids[kMostTokens];
  int length = 0;
  for (; length < count - 1 && length < kMostTokens; ++length)
    ids[length] = atoll(arguments[1 + length]);

  embedder_model* model;
  check(embedder_create(0, 0, &model));
  float embedding[kWidth];
  const struct CinterTensor input = {ids, sizeof ids, 2, {1, length}};
  struct CinterTensor output = {embedding, sizeof embedding, 0, {0}};
  check(embedder_run(model, &input, &output));
  embedder_destroy(model);

  printf("%s\n", embedder_cpu());
  for (int i = 0; i < kWidth; ++i) printf("%.9g\n", embedding[i]);
  return 0;
}
