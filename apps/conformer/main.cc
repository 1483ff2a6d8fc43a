#include "conformer/command.h"

int main(int argc, char** argv) { return conformer::main(argc, argv); }
