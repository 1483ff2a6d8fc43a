// Runs the model at a path, which takes every importer to link.

#include <iostream>

#include <cinter/cinter.h>

int main(int /*count*/, char** arguments) try {
  const cinter::Model model = cinter::load(arguments[1]);
  std::cout << cinter::summarize(model.run({{"x", cinter::read_npy(arguments[2])}}).front());
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
