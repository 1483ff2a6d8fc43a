#pragma once

// IWYU pragma: begin_exports
#include "cinter/builder.h"
#include "cinter/check.h"
#include "cinter/device.h"
#include "cinter/dtype.h"
#include "cinter/engine.h"
#include "cinter/error.h"
#include "cinter/files.h"
#include "cinter/loop.h"
#include "cinter/model.h"
#include "cinter/ops.h"
#include "cinter/options.h"
#include "cinter/plan.h"
#include "cinter/primitives.h"
#include "cinter/program.h"
#include "cinter/registry.h"
#include "cinter/scalar.h"
#include "cinter/shape.h"
#include "cinter/te.h"
#include "cinter/tensor.h"
#include "cinter/weights.h"
// IWYU pragma: end_exports
